#include "server/wal/write_ahead_log.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace parashard {

void WriteAheadLog::SwitchTo(std::shared_ptr<WritableFile> file, uint64_t position) {
  const std::lock_guard lock(mutex_);
  file_ = std::move(file);
  reserved_ = written_ = durable_ = position;
}

void WriteAheadLog::ReservePosition() {
  if (observer_ != nullptr) observer_->OnReserve();
  const std::lock_guard lock(mutex_);
  ++reserved_;
  if (!is_open()) written_ = durable_ = reserved_;
}

void WriteAheadLog::Append(LogRecord record) {
  if (!failure_.status().ok()) return;
  if (observer_ != nullptr) observer_->OnAppend(record);
  if (!is_open()) return;
  const uint64_t bytes = StoredBytes(record);
  bytes_appended_ += bytes;
  {
    const std::lock_guard lock(mutex_);
    unwritten_.push_back(std::move(record));
    if (unwritten_.size() > 1) return;
  }
  bytes < options_.background_bytes ? Write() : writer_.Post([this] { Write(); });
}

void WriteAheadLog::Write() {
  const std::lock_guard writing(write_mutex_);
  std::unique_lock lock(mutex_);
  for (size_t left = unwritten_.size(); left > 0; --left, lock.lock()) {
    if (!failure_.status().ok()) return;
    const LogRecord record = std::move(unwritten_.front());
    const uint64_t position = written_;
    const uint64_t durable = durable_;
    lock.unlock();
    if (!failure_.Check(AppendRecord(*file_, position, durable, record))) return;
    lock.lock();
    unwritten_.pop_front();
    ++written_;
    if (options_.syncs && !std::exchange(is_sync_posted_, true)) syncer_->Post([this] { Sync(); });
    lock.unlock();
    if (!options_.syncs) Release(position + 1);
    bytes_since_write_behind_ += StoredBytes(record);
    if (bytes_since_write_behind_ < WritableFile::kWriteBehindBytes) continue;
    bytes_since_write_behind_ = 0;
    syncer_->Post([file = file_] { file->WriteBehind(); });
  }
  // The records that have come meanwhile wait their turn behind those of the writer's other logs.
  if (!unwritten_.empty()) writer_.Post([this] { Write(); });
}

void WriteAheadLog::Flush() {
  Write();
  if (options_.syncs && is_open()) Sync();
}

// One sync serves all the records that were written while the last one ran.
void WriteAheadLog::Sync() {
  const std::lock_guard syncing(sync_mutex_);
  std::unique_lock lock(mutex_);
  is_sync_posted_ = false;
  const uint64_t written = written_;
  const std::shared_ptr<WritableFile> file = file_;
  if (written == durable_) return;
  lock.unlock();
  if (failure_.Check(file->Sync())) Release(written);
}

void WriteAheadLog::AfterDurable(std::function<void()> callback) {
  std::unique_lock lock(mutex_);
  if (durable_ < reserved_) {
    waiting_.emplace_back(reserved_, std::move(callback));
    return;
  }
  lock.unlock();
  if (failure_.status().ok()) callback();
}

void WriteAheadLog::Release(uint64_t durable) {
  std::vector<std::function<void()>> due;
  {
    const std::lock_guard lock(mutex_);
    durable_ = std::max(durable_, durable);
    for (; !waiting_.empty() && waiting_.front().first <= durable_; waiting_.pop_front()) {
      due.push_back(std::move(waiting_.front().second));
    }
  }
  if (!failure_.status().ok()) return;
  for (const auto& callback : due) callback();
}

}  // namespace parashard
