#include "dataset/input/compression.h"

#include <zlib.h>
#include <zstd.h>

#include <new>
#include <string>
#include <utility>
#include <vector>

namespace parashard {
namespace {

class GzipSource final : public Source {
 public:
  explicit GzipSource(std::unique_ptr<Source> compressed) : compressed_(std::move(compressed)) {
    constexpr int kGzipWrapper = 16;
    if (inflateInit2(&stream_, kGzipWrapper + MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  ~GzipSource() override { inflateEnd(&stream_); }

  absl::StatusOr<size_t> Read(std::span<char> bytes) override {
    stream_.next_out = reinterpret_cast<Bytef*>(bytes.data());
    stream_.avail_out = bytes.size();
    while (stream_.avail_out == bytes.size()) {
      if (stream_.avail_in == 0) {
        PS_ASSIGN_OR_RETURN(stream_.avail_in, compressed_->Read(input_));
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
  const std::unique_ptr<Source> compressed_;
  std::vector<char> input_ = std::vector<char>(256 << 10);
  z_stream stream_{};
  bool between_members_ = false;
};

class ZstdSource final : public Source {
 public:
  explicit ZstdSource(std::unique_ptr<Source> compressed) : compressed_(std::move(compressed)) {
    if (context_ == nullptr) throw std::bad_alloc();
    // As `zstd --long=31` writes.
    ZSTD_DCtx_setParameter(context_, ZSTD_d_windowLogMax, 31);
  }
  ~ZstdSource() override { ZSTD_freeDCtx(context_); }

  absl::StatusOr<size_t> Read(std::span<char> bytes) override {
    ZSTD_outBuffer out{bytes.data(), bytes.size(), 0};
    while (true) {
      // Inside a frame, it may hold output back although it has taken all the input.
      if (unread_.pos < unread_.size || !between_frames_) {
        const size_t result = ZSTD_decompressStream(context_, &out, &unread_);
        if (ZSTD_isError(result) != 0) {
          return absl::DataLossError(
              absl::StrCat("the zstd data is damaged: ", ZSTD_getErrorName(result)));
        }
        between_frames_ = result == 0;
      }
      if (out.pos > 0) return out.pos;
      if (unread_.pos < unread_.size) continue;
      PS_ASSIGN_OR_RETURN(const size_t count, compressed_->Read(input_));
      if (count == 0 && between_frames_) return 0;
      if (count == 0)
        return absl::DataLossError("the zstd data ends early: the file was cut short");
      unread_ = {input_.data(), count, 0};
    }
  }

 private:
  const std::unique_ptr<Source> compressed_;
  ZSTD_DCtx* const context_ = ZSTD_createDCtx();
  std::vector<char> input_ = std::vector<char>(256 << 10);
  ZSTD_inBuffer unread_{};
  bool between_frames_ = true;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Source>> Decompress(std::unique_ptr<Source> source) {
  std::string start;
  PS_RETURN_IF_ERROR(source->AppendTo(start, 4).status());
  source = Prepend(start, std::move(source));
  if (start.starts_with("\x1f\x8b")) return std::make_unique<GzipSource>(std::move(source));
  // pzstd starts with a frame that is to be skipped.
  if (start == "\x28\xb5\x2f\xfd" || start == "\x50\x2a\x4d\x18") {
    return std::make_unique<ZstdSource>(std::move(source));
  }
  return source;
}

}  // namespace parashard
