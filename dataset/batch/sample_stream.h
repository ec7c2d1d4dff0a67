#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "dataset/chunk_stream.h"

namespace parashard {

// Splits a ChunkStream into batches. Not thread-safe: there is one consumer.
class SampleStream {
 public:
  SampleStream(std::vector<FileShare> shares, LoadOptions options)
      : chunks_(std::move(shares), std::move(options)) {}

  // The next `count` samples, or fewer at the end. They are valid until the next call.
  absl::StatusOr<std::span<const SampleRef>> Next(size_t count, const Interrupt& interrupt);
  // The blocks that the result of Next refers to.
  std::span<const Samples> blocks() const { return blocks_; }

  uint64_t bad_row_count() const { return chunks_.bad_row_count(); }
  // Empty if there is none.
  const std::string& first_bad_row() const { return first_bad_row_; }

 private:
  // Adds the next chunk to the blocks, and returns whether there was one.
  absl::StatusOr<bool> TakeChunk(const Interrupt& interrupt);
  void DropUsed();

  ChunkStream chunks_;
  std::vector<Samples> blocks_;
  std::vector<SampleRef> samples_;
  size_t used_ = 0;
  std::string first_bad_row_;
};

}  // namespace parashard
