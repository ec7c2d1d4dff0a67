#include "common/io/encoding.h"

#include <emmintrin.h>
#include <iconv.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <string_view>
#include <type_traits>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "flatbuffers/util.h"

namespace parashard {
namespace {

using namespace std::string_view_literals;
using Converter = std::unique_ptr<std::remove_pointer_t<iconv_t>, decltype(&iconv_close)>;

constexpr char kInvalidText[] = "parashard/invalid-text";

// Null if the encoding is unknown.
Converter OpenConverter(const std::string& encoding) {
  // To iconv, no name is the locale's encoding, and "//IGNORE" drops invalid bytes.
  if (encoding.empty() || absl::StrContains(encoding, '/')) return {nullptr, iconv_close};
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  return {reinterpret_cast<intptr_t>(converter) == -1 ? nullptr : converter, iconv_close};
}

// The number of ASCII bytes at the start of `text`.
size_t CountAscii(std::string_view text) {
  size_t count = 0;
  for (; count + sizeof(__m128i) <= text.size(); count += sizeof(__m128i)) {
    const uint32_t high_bits =
        _mm_movemask_epi8(_mm_loadu_si128(reinterpret_cast<const __m128i*>(&text[count])));
    if (high_bits != 0) return count + std::countr_zero(high_bits);
  }
  while (count < text.size() && absl::ascii_isascii(text[count])) ++count;
  return count;
}

// The number of bytes at the start of `text` that are whole, valid UTF-8.
size_t CountUtf8(const std::string& text) {
  const char* const end = text.data() + text.size();
  const char* valid = text.data();
  while (valid < end) {
    const char* next = valid;
    if (absl::ascii_isascii(*next)) {
      next += CountAscii({next, end});
    } else if (flatbuffers::FromUTF8(&next) < 0) {  // It stops at the string's final zero.
      break;
    }
    valid = next;
  }
  return valid - text.data();
}

// iconv is several times slower than the parsers, so valid UTF-8 goes past it.
class DecodedSource final : public Source {
 public:
  DecodedSource(std::string encoding, Converter converter, std::unique_ptr<Source> source)
      : encoding_(std::move(encoding)),
        is_utf8_(absl::EqualsIgnoreCase(encoding_, "UTF-8")),
        converter_(std::move(converter)),
        source_(std::move(source)) {}

  absl::StatusOr<size_t> Read(std::span<char> bytes) override {
    constexpr size_t kBlockBytes = 64 << 10;
    while (output_.empty()) {
      PS_RETURN_IF_ERROR(error_);
      if (ended_) return 0;
      PS_ASSIGN_OR_RETURN(const size_t count,
                          source_->Read(bytes.first(std::min(bytes.size(), kBlockBytes))));
      const std::string_view block(bytes.data(), count);
      ended_ = count == 0;
      if (is_utf8_ && input_.empty() && CountAscii(block) == count) return count;
      input_ += block;
      Convert();
    }
    const size_t count = output_.copy(bytes.data(), bytes.size());
    output_.remove_prefix(count);
    return count;
  }

 private:
  // Leaves in `input_` only a character whose end is yet to be read, or the invalid bytes.
  void Convert() {
    // One byte can stand for several characters in a few encodings, such as TCVN.
    buffer_.resize(std::max(buffer_.size(), 16 * (input_.size() + 1)));
    const size_t valid = is_utf8_ ? CountUtf8(input_) : 0;
    char* in = input_.data() + valid;
    char* out = std::copy_n(input_.data(), valid, buffer_.data());
    size_t left = input_.size() - valid;
    size_t space = buffer_.size() - valid;
    const bool stopped =
        iconv(converter_.get(), &in, &left, &out, &space) == static_cast<size_t>(-1);
    if (stopped && (errno != EINVAL || ended_)) Fail(*in);
    // Some converters hold a character back, in case an accent follows.
    if (ended_) iconv(converter_.get(), nullptr, nullptr, &out, &space);
    input_.erase(0, in - input_.data());
    output_ = {buffer_.data(), out};
  }

  void Fail(unsigned char byte) {
    error_ = Invalid(absl::StrFormat("the byte 0x%02x is not valid %s", byte, encoding_));
    error_.SetPayload(kInvalidText, absl::Cord());
  }

  const std::string encoding_;
  const bool is_utf8_;
  const Converter converter_;
  const std::unique_ptr<Source> source_;
  std::string input_;
  std::string buffer_;
  std::string_view output_;  // What is yet to be given of `buffer_`.
  absl::Status error_;
  bool ended_ = false;
};

}  // namespace

bool IsKnownEncoding(const std::string& encoding) { return OpenConverter(encoding) != nullptr; }

absl::StatusOr<std::unique_ptr<Source>> DecodeText(std::unique_ptr<Source> source,
                                                   const std::string& encoding) {
  std::string start;
  PS_RETURN_IF_ERROR(source->AppendTo(start, 4).status());
  std::string name = encoding;
  // UTF-32's little-endian mark starts with UTF-16's.
  for (const auto& [mark, marked] : {std::pair{"\xff\xfe\0\0"sv, "UTF-32LE"},
                                     {"\0\0\xfe\xff"sv, "UTF-32BE"},
                                     {"\xff\xfe"sv, "UTF-16LE"},
                                     {"\xfe\xff"sv, "UTF-16BE"},
                                     {"\xef\xbb\xbf"sv, encoding.empty() ? kRawBytes : "UTF-8"}}) {
    if (!start.starts_with(mark)) continue;
    start.erase(0, mark.size());
    name = marked;
    break;
  }
  source = Prepend(std::move(start), std::move(source));
  if (name.empty()) return source;
  Converter converter = OpenConverter(name);
  if (converter == nullptr) return Invalid("the encoding ", name, " is unknown");
  return std::make_unique<DecodedSource>(std::move(name), std::move(converter), std::move(source));
}

bool IsInvalidText(const absl::Status& status) {
  return status.GetPayload(kInvalidText).has_value();
}

}  // namespace parashard
