#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

#include "common/clock.h"
#include "common/concurrency/work_queue.h"
#include "worker/report/progress.h"

namespace parashard {

// An asynchronous logger for standard error. On a terminal, progress is one line that is redrawn;
// elsewhere it is a plain line every few seconds. A background thread writes, so a reader that
// stalls cannot block heartbeats or training: lines are dropped instead. Thread-safe.
class Console {
 public:
  Console();
  // Finishes writing.
  ~Console();

  // Waits until all so far is written.
  void Flush();
  void Log(std::string_view line);
  void Show(const Progress& progress);

 private:
  void Write(std::string_view text);

  const bool is_terminal_;
  const SteadyClock clock_;
  std::mutex mutex_;
  Seconds last_line_ = clock_.Now();
  std::atomic<int> unwritten_{0};
  WorkQueue<std::string> queue_;
  std::jthread writer_;
};

}  // namespace parashard
