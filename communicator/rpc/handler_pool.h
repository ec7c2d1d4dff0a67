#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

namespace parashard {

// An elastic thread pool for RPC handlers, which may block on each other. Each nesting depth of
// calls has its own queue and share of threads, so a nested call never waits behind its caller.
// Thread-safe.
class HandlerPool {
 public:
  // For each depth. A depth gets more threads only while none of its queued tasks can start, and
  // the pool has fewer than kMostThreads.
  static constexpr size_t kUsualThreads = 32;
  static constexpr size_t kMostThreads = 1024;
  // Each depth holds at least one thread, so this limit is what ends an endless recursion.
  static constexpr size_t kMostDepths = 256;

  HandlerPool();
  // Drops the tasks that have not started, and waits for the others unless they are abandoned.
  ~HandlerPool();

  // No task starts before this.
  void Open();

  // Gives false if kMostDepths other depths have tasks.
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
