#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "common/interrupt.h"
#include "dataset/dataset.h"

namespace parashard {

// Files as a stream of samples, of which only a few chunks are in memory at a time. Each thread
// reads every so-manyth file, and their chunks come in turn, so the order depends on the number of
// threads but not on their timing. For one consumer.
class SampleStream {
 public:
  // The files must all give the same columns.
  SampleStream(std::vector<FileShare> shares, LoadOptions options);
  ~SampleStream();

  // The next `count` samples, or fewer at the end. They last until the next call.
  absl::StatusOr<std::span<const SampleRef>> Next(size_t count, const Interrupt& interrupt);
  // What they refer to.
  std::span<const Samples> blocks() const { return blocks_; }

  uint64_t bad_row_count() const { return bad_row_count_; }
  // Empty if there is none.
  const std::string& first_bad_row() const { return first_bad_row_; }

 private:
  struct Lane {
    std::deque<ParsedChunk> chunks;
    std::optional<absl::Status> end;
  };

  absl::Status Read(size_t lane);
  // Adds the next chunk to the blocks, and gives whether there was one.
  absl::StatusOr<bool> TakeChunk(const Interrupt& interrupt);
  void DropUsed();

  const std::vector<FileShare> shares_;
  const LoadOptions options_;
  Cancellation stop_;

  std::vector<Samples> blocks_;
  std::vector<SampleRef> samples_;
  size_t used_ = 0;
  std::deque<size_t> turns_;  // The lanes that have not ended.
  uint64_t bad_row_count_ = 0;
  std::string first_bad_row_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Lane> lanes_;
  std::vector<std::jthread> readers_;
};

}  // namespace parashard
