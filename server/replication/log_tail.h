#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "communicator/transport/network.h"
#include "proto/replication_generated.h"
#include "server/wal/log_file.h"

namespace parashard {

// The latest records of a partition's log, kept in memory for as long as another replica may lack
// them. Not thread-safe.
class LogTail {
 public:
  explicit LogTail(uint64_t position) : begin_(position) {}

  // It has the records [begin, end).
  uint64_t begin() const { return begin_; }
  uint64_t end() const { return begin_ + records_.size(); }
  uint64_t bytes() const { return bytes_; }

  void Append(LogRecord record);
  void DropBelow(uint64_t position);

  // Describes records from `position` on, and adds their frames to `frames`. It stops once they
  // exceed `max_bytes`.
  std::unique_ptr<proto::LogStretchT> Encode(uint32_t partition, uint64_t position,
                                             uint64_t max_bytes, Frames& frames) const;

 private:
  uint64_t begin_;
  uint64_t bytes_ = 0;
  std::deque<LogRecord> records_;
};

// Takes the records of `stretch` off the front of `frames`.
absl::StatusOr<std::vector<LogRecord>> TakeRecords(const proto::LogStretchT& stretch,
                                                   std::span<const Buffer>& frames);

}  // namespace parashard
