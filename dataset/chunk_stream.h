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

// Streams files as parsed chunks, with bounded read-ahead. Of N threads, each reads every Nth file,
// and Next takes their chunks round-robin. The order thus depends on the number of threads, but not
// on their timing.
//
// Not thread-safe: there is one consumer.
class ChunkStream {
 public:
  ChunkStream(std::vector<FileShare> shares, LoadOptions options);
  ~ChunkStream();

  // Returns nullopt at the end.
  absl::StatusOr<std::optional<ParsedChunk>> Next(const Interrupt& interrupt);

  // Null before the first chunk.
  const Schema* schema() const { return first_ ? &first_->schema : nullptr; }
  uint64_t bad_row_count() const { return bad_row_count_; }

 private:
  struct Origin {
    std::string path;
    Schema schema;
  };

  struct ReaderQueue {
    std::deque<std::pair<std::shared_ptr<const Origin>, ParsedChunk>> chunks;
    std::optional<absl::Status> end;
  };

  absl::Status Read(size_t thread);

  const std::vector<FileShare> shares_;
  const LoadOptions options_;
  Cancellation stop_;

  std::deque<size_t> round_robin_;  // The queues that have not ended.
  std::shared_ptr<const Origin> first_;
  uint64_t bad_row_count_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<ReaderQueue> queues_;
  std::vector<std::jthread> readers_;
};

}  // namespace parashard
