#pragma once

#include <cstddef>
#include <functional>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "common/concurrency/work_queue.h"

namespace parashard {

// Runs the iterations of a loop on several threads, the caller's among them.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();

  // Calls body(0) to body(count - 1), started in that order, and returns when all have.
  void ParallelFor(size_t count, absl::FunctionRef<void(size_t)> body);

  // Calls body(item, 0) to body(item, stages - 1) in turn for each of `items`, and returns when all
  // have. The last few items advance together, so the threads finish within a stage of each other
  // even if one loses its core for a while.
  void ParallelStages(size_t items, size_t stages,
                      absl::FunctionRef<void(size_t item, size_t stage)> body);

 private:
  WorkQueue<std::function<void()>> tasks_;
  std::vector<std::jthread> workers_;
};

// Calls work(0) to work(count - 1) on up to `threads` threads, and gives the first error in that
// order. After an error, no further call starts.
absl::Status ForEachInParallel(size_t count, int threads,
                               absl::FunctionRef<absl::Status(size_t)> work);

}  // namespace parashard
