#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "common/concurrency/interrupt.h"
#include "dataset/dataset.h"

namespace parashard {

// Streams data that exceeds memory as windows, with double buffering: a thread, started by the
// constructor, reads the next window while the caller uses the current one. The windows are the
// same for any `options.threads`.
//
// Not thread-safe: there is one consumer.
class WindowReader {
 public:
  struct Window {
    Dataset data;
    bool is_last = true;
  };

  // A window ends with the chunk that takes it to `window_bytes`. With 0, there is one window.
  WindowReader(std::vector<FileShare> shares, LoadOptions options, uint64_t window_bytes);
  ~WindowReader();

  // After the last window, returns empty ones.
  absl::StatusOr<Window> Next(const Interrupt& interrupt);

 private:
  absl::Status Stream(std::vector<FileShare> shares, LoadOptions options, uint64_t window_bytes);
  // Returns once the window has been taken, or the reader is closing.
  void Publish(absl::StatusOr<Window> window);

  Cancellation stop_;
  bool has_ended_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<absl::StatusOr<Window>> ready_;
  std::jthread reader_;
};

}  // namespace parashard
