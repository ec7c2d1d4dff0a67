#include "dataset/input/encoding.h"

#include <iconv.h>

#include <cerrno>
#include <string>
#include <string_view>
#include <utility>

#include "common/descriptor.h"

namespace parashard {
namespace {

using namespace std::string_view_literals;

class Utf16Source final : public Source {
 public:
  Utf16Source(iconv_t converter, std::unique_ptr<Source> wide)
      : converter_(converter), wide_(std::move(wide)) {}
  ~Utf16Source() override { iconv_close(converter_); }

  absl::StatusOr<size_t> Read(std::span<char> bytes) override {
    while (taken_ == output_.size() && !ended_) PS_RETURN_IF_ERROR(Convert());
    const size_t count = output_.copy(bytes.data(), bytes.size(), taken_);
    taken_ += count;
    return count;
  }

 private:
  absl::Status Convert() {
    PS_ASSIGN_OR_RETURN(ended_, wide_->AppendTo(input_, 64 << 10));
    output_.resize(2 * input_.size());
    char* in = input_.data();
    char* out = output_.data();
    size_t in_left = input_.size();
    size_t out_left = output_.size();
    const bool stopped =
        iconv(converter_, &in, &in_left, &out, &out_left) == static_cast<size_t>(-1);
    // EINVAL is a character whose second half is yet to be read.
    if (stopped && (errno != EINVAL || ended_)) return Invalid("the UTF-16 text is damaged");
    input_.erase(0, input_.size() - in_left);
    output_.resize(output_.size() - out_left);
    taken_ = 0;
    return absl::OkStatus();
  }

  iconv_t converter_;
  const std::unique_ptr<Source> wide_;
  std::string input_;
  std::string output_;
  size_t taken_ = 0;
  bool ended_ = false;
};

absl::StatusOr<std::unique_ptr<Source>> FromUtf16(const char* encoding,
                                                  std::unique_ptr<Source> wide) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) return SystemError("cannot convert UTF-16");
  return std::make_unique<Utf16Source>(converter, std::move(wide));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Source>> DecodeText(std::unique_ptr<Source> source) {
  std::string start;
  PS_RETURN_IF_ERROR(source->AppendTo(start, 8).status());
  for (const auto& [magic, kind] : {std::pair{"\x28\xb5\x2f\xfd"sv, "zstd"},
                                    {"BZh91AY&"sv, "bzip2"},
                                    {"\xfd\x37zXZ"sv, "xz"},
                                    {"\x1f\x8b"sv, "gzip"},
                                    {"PK\x03\x04"sv, "zip or Excel"},
                                    {"PAR1\x15"sv, "Parquet"},
                                    {"\xff\xfe\0\0"sv, "UTF-32"}}) {
    if (start.starts_with(magic)) {
      return Invalid("this is ", kind, " data, not text. Convert it with data.pipe_command.");
    }
  }
  const auto after = [&](size_t mark) { return Prepend(start.substr(mark), std::move(source)); };
  if (start.starts_with("\xff\xfe")) return FromUtf16("UTF-16LE", after(2));
  if (start.starts_with("\xfe\xff")) return FromUtf16("UTF-16BE", after(2));
  // Without a mark, ASCII in UTF-16 shows by its zero bytes.
  if (start.size() >= 4 && start[0] != 0 && start[1] == 0 && start[3] == 0) {
    return FromUtf16("UTF-16LE", after(0));
  }
  if (start.size() >= 4 && start[0] == 0 && start[1] != 0 && start[2] == 0) {
    return FromUtf16("UTF-16BE", after(0));
  }
  return after(start.starts_with("\xef\xbb\xbf") ? 3 : 0);
}

}  // namespace parashard
