#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

namespace parashard {

// Runs tasks that may block on each other, on as many threads as that takes. Thread-safe.
class HandlerPool {
 public:
  // For each depth. Beyond this many, threads are added only while none of its tasks gets to start,
  // and the pool has fewer than the most.
  static constexpr size_t kUsualThreads = 32;
  static constexpr size_t kMostThreads = 1024;
  // Each holds a thread, so endless recursion must end some other way.
  static constexpr size_t kMostDepths = 256;

  HandlerPool();
  // Drops the tasks that have not started, and waits for the others unless they are abandoned.
  ~HandlerPool();

  // No task starts before this.
  void Open();

  // Tasks never queue behind those of another `depth`, which may be waiting for them. Gives false
  // if too many depths are at work.
  bool Post(std::function<void()> task, uint32_t depth);

  // Call many times a second.
  void Tick();

  // Lets the running tasks outlive the pool.
  void Abandon();

 private:
  struct State;
  const std::shared_ptr<State> state_;
};

}  // namespace parashard
