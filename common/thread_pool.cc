#include "common/thread_pool.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <memory>

#include "common/completion.h"

namespace parashard {

int UsableCores() {
  cpu_set_t allowed;
  int cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                  ? CPU_COUNT(&allowed)
                  : static_cast<int>(std::thread::hardware_concurrency());
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0) {
    cores = std::min(cores, static_cast<int>((quota + period - 1) / period));
  }
  return std::max(cores, 1);
}

ThreadPool::ThreadPool(int threads) {
  for (int i = 1; i < threads; ++i) {
    helpers_.emplace_back([this] {
      while (auto task = tasks_.Pop()) (*task)();
    });
  }
}

ThreadPool::~ThreadPool() { tasks_.Close(); }

void ThreadPool::ParallelFor(size_t count, absl::FunctionRef<void(size_t)> body) {
  struct Loop {
    explicit Loop(size_t count) : finished(count) {}
    std::atomic<size_t> next{0};
    Completion finished;
  };
  // The caller waits for the iterations, not for the helpers. One that wakes late finds
  // none left, and so never calls the `body` that is gone by then.
  const auto run = [loop = std::make_shared<Loop>(count), count, body] {
    for (size_t i = loop->next++; i < count; i = loop->next++) {
      body(i);
      loop->finished.FinishPart(absl::OkStatus());
    }
    return loop;
  };
  for (size_t i = 0; i < helpers_.size() && i + 1 < count; ++i) tasks_.Push(run);
  run()->finished.Wait().IgnoreError();
}

}  // namespace parashard
