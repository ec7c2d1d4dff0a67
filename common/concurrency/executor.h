#pragma once

#include <functional>
#include <memory>

namespace parashard {

// A serial executor: it runs tasks one at a time, in the order they were posted. Tests replace it,
// to choose how the work of several executors interleaves. Thread-safe.
class Executor {
 public:
  virtual ~Executor() = default;

  virtual void Post(std::function<void()> task) = 0;

  // No task is running or will run when this returns. The destructor also stops.
  virtual void Stop() = 0;
};

using ExecutorFactory = std::function<std::unique_ptr<Executor>()>;

// One with a thread of its own, which its first task starts.
std::unique_ptr<Executor> NewThreadExecutor();

}  // namespace parashard
