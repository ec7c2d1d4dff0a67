#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>

#include "common/concurrency/cancellation.h"
#include "common/concurrency/executor.h"
#include "server/wal/log_file.h"

namespace parashard {

// Sees the records of a log as they are made, whether or not the log has a file.
class LogObserver {
 public:
  virtual ~LogObserver() = default;
  virtual void OnReserve() = 0;
  virtual void OnAppend(const LogRecord& record) = 0;
};

// A partition's write-ahead log, with group commit. It numbers the records, and holds replies back
// until the records before them are durable. Until it has a file, it stores and delays nothing.
//
// A failure to write cancels `failure`, and from then on no callback runs. AfterDurable is
// thread-safe; call the other methods from one thread at a time.
class WriteAheadLog {
 public:
  struct Options {
    // Whether a record is durable only once it is synced, and not once it is written.
    bool syncs;
    // From this size on, a record is written on another thread, as are those that queue behind it.
    // A push is applied meanwhile.
    uint64_t background_bytes;
  };

  // `writer` may serve several logs, and must be stopped before this one is destroyed. `syncer`
  // takes what has been written to the disk.
  WriteAheadLog(const Options& options, Executor& writer, std::unique_ptr<Executor> syncer,
                Cancellation& failure)
      : options_(options), failure_(failure), writer_(writer), syncer_(std::move(syncer)) {}

  // Writes to `file`, which may be null, from now on, starting at `position`. Any earlier file must
  // be flushed.
  void SwitchTo(std::shared_ptr<WritableFile> file, uint64_t position);

  // Reserves the next record's position, so that replies which its change causes wait for it even
  // before it is appended. Each call must be followed by one of Append.
  void ReservePosition();
  void Append(LogRecord record);

  // Runs `callback` once all records reserved so far are durable: now, or later on any thread.
  void AfterDurable(std::function<void()> callback);

  // Makes all appended records durable before it returns.
  void Flush();

  // `observer` may be null, and must outlive the calls of ReservePosition and Append.
  void set_observer(LogObserver* observer) { observer_ = observer; }

  bool is_open() const { return file_ != nullptr; }
  // If not, Append does nothing with its record.
  bool wants_records() const { return is_open() || observer_ != nullptr; }
  uint64_t next_position() const { return reserved_; }
  // Of all files together.
  uint64_t bytes_appended() const { return bytes_appended_; }

 private:
  void Write();
  void Sync();
  void Release(uint64_t durable);

  const Options options_;
  Cancellation& failure_;
  Executor& writer_;
  LogObserver* observer_ = nullptr;
  uint64_t bytes_appended_ = 0;

  std::mutex write_mutex_;  // Keeps the records in order.
  uint64_t bytes_since_write_behind_ = 0;

  std::mutex mutex_;
  std::shared_ptr<WritableFile> file_;
  std::deque<LogRecord> unwritten_;  // While it has any, a call of Write is posted or running.
  // Each is the first position that has not reached that stage.
  uint64_t reserved_ = 0;
  uint64_t written_ = 0;
  uint64_t durable_ = 0;
  bool is_sync_posted_ = false;
  std::deque<std::pair<uint64_t, std::function<void()>>> waiting_;

  // Of two syncs at once, only one might learn of a failed write.
  std::mutex sync_mutex_;
  const std::unique_ptr<Executor> syncer_;
};

}  // namespace parashard
