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

// Gives a server's changes their positions in its log, and holds answers back until what they
// tell of is durable. Until it has a file, it keeps nothing and holds nothing back.
//
// A failure to write cancels `failure`. Once that is cancelled, no answer is let out.
// AfterDurable may be called on any thread, the rest on one at a time.
class WriteAheadLog {
 public:
  // With a `syncer`, a record is durable once that has synced it; otherwise once it is written.
  WriteAheadLog(std::unique_ptr<Executor> syncer, Cancellation& failure)
      : failure_(failure), syncer_(std::move(syncer)) {}

  // Writes to `file` from now on, starting at `position`.
  void Continue(std::shared_ptr<WritableFile> file, uint64_t position);

  // Announces the next record, so that the answers which its change brings about wait for it.
  // Each call must be followed by one of Append.
  void Announce();
  void Append(const LogRecord& record);

  // Runs `answer` once all records announced so far are durable: now, or on any thread.
  void AfterDurable(std::function<void()> answer);

  // Makes all records as durable as they are promised to be, now.
  void Flush();

  bool is_open() const { return file_ != nullptr; }
  uint64_t next_position() const { return announced_; }
  // Of all files together.
  uint64_t bytes_written() const { return bytes_written_; }

 private:
  void Sync();
  void Release(uint64_t durable);

  Cancellation& failure_;
  uint64_t bytes_written_ = 0;

  std::mutex mutex_;
  std::shared_ptr<WritableFile> file_;
  // Each is the first position that has not come so far.
  uint64_t announced_ = 0;
  uint64_t written_ = 0;
  uint64_t durable_ = 0;
  bool is_sync_posted_ = false;
  std::deque<std::pair<uint64_t, std::function<void()>>> waiting_;

  // Of two syncs at once, only one might learn of a failed write.
  std::mutex sync_mutex_;
  const std::unique_ptr<Executor> syncer_;
};

}  // namespace parashard
