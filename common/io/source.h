#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "common/concurrency/cancellation.h"
#include "common/status.h"

namespace parashard {

// A stream of bytes. Errors do not name the file; the caller does. Not thread-safe.
class Source {
 public:
  virtual ~Source() = default;

  // Waits for at least one byte and says how many were read, or gives 0 at a clean end.
  virtual absl::StatusOr<size_t> Read(std::span<char> bytes) = 0;

  // Reads until `count` more bytes are in `text` or the stream ends. Returns whether it ended.
  absl::StatusOr<bool> AppendTo(std::string& text, size_t count);
};

// A file or a named pipe. A wait for its bytes ends when `cancellation` is cancelled.
absl::StatusOr<std::unique_ptr<Source>> OpenFile(const std::string& path,
                                                 const Cancellation& cancellation);

// Gives `prefix`, and then what is left in `rest`: the way to put back bytes that were peeked at.
std::unique_ptr<Source> Prepend(std::string prefix, std::unique_ptr<Source> rest);

}  // namespace parashard
