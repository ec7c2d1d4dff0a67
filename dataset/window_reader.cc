#include "dataset/window_reader.h"

#include <utility>

#include "dataset/chunk_stream.h"

namespace parashard {

WindowReader::WindowReader(std::vector<FileShare> shares, LoadOptions options,
                           uint64_t window_bytes)
    : reader_([this, shares = std::move(shares), options = std::move(options), window_bytes] {
        if (window_bytes > 0) {
          if (const absl::Status read = Stream(shares, options, window_bytes); !read.ok())
            Publish(read);
          return;
        }
        absl::StatusOr<Dataset> all = Dataset::Load(shares, options, stop_);
        Publish(all.ok() ? absl::StatusOr<Window>(Window{*std::move(all)}) : all.status());
      }) {}

WindowReader::~WindowReader() {
  stop_.Cancel(absl::CancelledError("the reader was closed"));
  const std::lock_guard lock(mutex_);
  changed_.notify_all();
}

absl::Status WindowReader::Stream(std::vector<FileShare> shares, LoadOptions options,
                                  uint64_t window_bytes) {
  // The order of the samples depends on this number, so it is fixed.
  constexpr int kFilesAtOnce = 4;
  options.threads = kFilesAtOnce;
  ChunkStream chunks(std::move(shares), std::move(options));
  const Interrupt interrupt = [this] { return stop_.status(); };
  Window window;
  uint64_t bytes = 0;
  while (true) {
    PS_RETURN_IF_ERROR(stop_.status());
    PS_ASSIGN_OR_RETURN(std::optional<ParsedChunk> chunk, chunks.Next(interrupt));
    if (!chunk || bytes >= window_bytes) {
      if (chunks.schema() != nullptr) window.data.schema = *chunks.schema();
      window.is_last = !chunk;
      Publish(std::exchange(window, {}));
      bytes = 0;
    }
    if (!chunk) return absl::OkStatus();
    if (chunk->samples.size() > 0) bytes += chunk->samples.bytes();
    window.data.Add(*std::move(chunk));
  }
}

void WindowReader::Publish(absl::StatusOr<Window> window) {
  std::unique_lock lock(mutex_);
  ready_ = std::move(window);
  changed_.notify_all();
  changed_.wait(lock, [&] { return !ready_ || !stop_.status().ok(); });
}

absl::StatusOr<WindowReader::Window> WindowReader::Next(const Interrupt& interrupt) {
  if (has_ended_) return Window();
  std::unique_lock lock(mutex_);
  PS_RETURN_IF_ERROR(Await(changed_, lock, [&] { return ready_.has_value(); }, interrupt));
  PS_RETURN_IF_ERROR(ready_->status());
  Window window = **std::exchange(ready_, std::nullopt);
  changed_.notify_all();
  has_ended_ = window.is_last;
  return window;
}

}  // namespace parashard
