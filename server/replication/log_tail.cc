#include "server/replication/log_tail.h"

#include <utility>

namespace parashard {

void LogTail::Append(LogRecord record) {
  bytes_ += StoredBytes(record);
  records_.push_back(std::move(record));
}

void LogTail::DropBelow(uint64_t position) {
  for (; begin_ < position && !records_.empty(); ++begin_, records_.pop_front()) {
    bytes_ -= StoredBytes(records_.front());
  }
}

std::unique_ptr<proto::LogStretchT> LogTail::Encode(uint32_t partition, uint64_t position,
                                                    uint64_t max_bytes, Frames& frames) const {
  auto stretch = std::make_unique<proto::LogStretchT>();
  stretch->partition = partition;
  stretch->position = position;
  for (uint64_t bytes = 0; position < end() && bytes <= max_bytes; ++position) {
    const LogRecord& record = records_[position - begin_];
    stretch->frame_counts.push_back(record.size());
    frames.insert(frames.end(), record.begin(), record.end());
    bytes += StoredBytes(record);
  }
  return stretch;
}

absl::StatusOr<std::vector<LogRecord>> TakeRecords(const proto::LogStretchT& stretch,
                                                   std::span<const Buffer>& frames) {
  std::vector<LogRecord> records;
  for (const uint32_t count : stretch.frame_counts) {
    if (count == 0 || count > frames.size()) return Invalid("a stretch of a log is malformed");
    records.emplace_back(frames.begin(), frames.begin() + count);
    frames = frames.subspan(count);
  }
  return records;
}

}  // namespace parashard
