#include "dataset/input/gzip.h"

#include <zlib.h>

#include <new>
#include <string>
#include <utility>
#include <vector>

namespace parashard {
namespace {

class GzipSource final : public Source {
 public:
  explicit GzipSource(std::unique_ptr<Source> packed) : packed_(std::move(packed)) {
    constexpr int kGzipWrapper = 16;
    if (inflateInit2(&stream_, kGzipWrapper + MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  ~GzipSource() override { inflateEnd(&stream_); }

  absl::StatusOr<size_t> Read(std::span<char> bytes) override {
    stream_.next_out = reinterpret_cast<Bytef*>(bytes.data());
    stream_.avail_out = bytes.size();
    while (stream_.avail_out == bytes.size()) {
      if (stream_.avail_in == 0) {
        PS_ASSIGN_OR_RETURN(stream_.avail_in, packed_->Read(input_));
        stream_.next_in = reinterpret_cast<Bytef*>(input_.data());
        if (stream_.avail_in == 0) {
          if (between_members_) return 0;
          return absl::DataLossError("the gzip data ends early: the file was cut short");
        }
      }
      // Several members in a row are one stream, and zeros may pad the last.
      if (between_members_ && *stream_.next_in == 0) {
        ++stream_.next_in;
        --stream_.avail_in;
        continue;
      }
      const int result = inflate(&stream_, Z_NO_FLUSH);
      between_members_ = result == Z_STREAM_END;
      if (between_members_) {
        inflateReset(&stream_);
      } else if (result != Z_OK) {
        return absl::DataLossError(absl::StrCat(
            "the gzip data is damaged: ", stream_.msg != nullptr ? stream_.msg : zError(result)));
      }
    }
    return bytes.size() - stream_.avail_out;
  }

 private:
  const std::unique_ptr<Source> packed_;
  std::vector<char> input_ = std::vector<char>(256 << 10);
  z_stream stream_{};
  bool between_members_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Source>> UnpackIfGzip(std::unique_ptr<Source> source) {
  std::string start;
  PS_RETURN_IF_ERROR(source->AppendTo(start, 2).status());
  source = Prepend(start, std::move(source));
  if (start != "\x1f\x8b") return source;
  return std::make_unique<GzipSource>(std::move(source));
}

}  // namespace parashard
