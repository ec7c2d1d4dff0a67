#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "common/concurrency/executor.h"
#include "tests/support/fake_world.h"

namespace parashard {

// Stands in for the threads of a fake world's processes. Its executors only queue their tasks, and
// the caller says whose turn it is. Idle executors cost nothing, as a cluster has thousands.
//
// It must outlive its executors. Not thread-safe.
class Scheduler {
 public:
  std::unique_ptr<Executor> NewExecutor(const FakeWorld::Process& process);

  // The executors that have a task, and whose process is not frozen.
  size_t CountReady() const;
  // Runs the next task of one of those.
  void Run(size_t index);

 private:
  class Queue;

  std::vector<Queue*> busy_;  // Those that have a task.
};

}  // namespace parashard
