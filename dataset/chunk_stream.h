#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "common/concurrency/interrupt.h"
#include "dataset/dataset.h"

namespace parashard {

// Files as a stream of parsed chunks, of which only a few are in memory at a time. Each thread
// reads every so-manyth file, and their chunks come in turn, so the order depends on the number of
// threads but not on their timing. For one consumer.
class ChunkStream {
 public:
  ChunkStream(std::vector<FileShare> shares, LoadOptions options);
  ~ChunkStream();

  // Nothing at the end.
  absl::StatusOr<std::optional<ParsedChunk>> Next(const Interrupt& interrupt);

  // Null before the first chunk.
  const Schema* schema() const { return first_ ? &first_->schema : nullptr; }
  uint64_t bad_row_count() const { return bad_row_count_; }

 private:
  struct Origin {
    std::string path;
    Schema schema;
  };

  struct Lane {
    std::deque<std::pair<std::shared_ptr<const Origin>, ParsedChunk>> chunks;
    std::optional<absl::Status> end;
  };

  absl::Status Read(size_t lane);

  const std::vector<FileShare> shares_;
  const LoadOptions options_;
  Cancellation stop_;

  std::deque<size_t> turns_;  // The lanes that have not ended.
  std::shared_ptr<const Origin> first_;
  uint64_t bad_row_count_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Lane> lanes_;
  std::vector<std::jthread> readers_;
};

}  // namespace parashard
