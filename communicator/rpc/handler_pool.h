#pragma once

#include <functional>
#include <memory>

namespace parashard {

// Runs tasks that may block on each other, on as many threads as that takes. Thread-safe.
class HandlerPool {
 public:
  // Beyond this many, a thread is added only while no task gets to start.
  static constexpr int kUsualThreads = 32;
  static constexpr int kMostThreads = 1024;

  HandlerPool();
  // Drops the tasks that have not started, and waits for the others unless they are abandoned.
  ~HandlerPool();

  // No task starts before this.
  void Open();

  // A task that a running one waits for `is_urgent`, and gets a thread whatever the limits.
  void Post(std::function<void()> task, bool is_urgent);

  // Call many times a second.
  void Tick();

  // Lets the running tasks outlive the pool.
  void Abandon();

 private:
  struct State;
  const std::shared_ptr<State> state_;
};

}  // namespace parashard
