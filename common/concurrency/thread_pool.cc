#include "common/concurrency/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <set>
#include <utility>

#include "common/concurrency/completion.h"

namespace parashard {

ThreadPool::ThreadPool(int threads) {
  for (int i = 1; i < threads; ++i) {
    workers_.emplace_back([this] {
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
  // The caller waits for the iterations, not for the workers. One that wakes late finds none left,
  // and so never calls the `body` that is gone by then.
  const auto run = [loop = std::make_shared<Loop>(count), count, body] {
    for (size_t i = loop->next++; i < count; i = loop->next++) {
      body(i);
      loop->finished.FinishPart(absl::OkStatus());
    }
    return loop;
  };
  for (size_t i = 0; i < workers_.size() && i + 1 < count; ++i) tasks_.Push(run);
  run()->finished.Wait().IgnoreError();
}

void ThreadPool::ParallelStages(size_t items, size_t stages,
                                absl::FunctionRef<void(size_t, size_t)> body) {
  const size_t threads = workers_.size() + 1;
  // An item that stays with one thread keeps its data in that core's cache.
  const size_t whole = threads == 1 ? items : items - std::min(items, 2 * threads);
  std::mutex mutex;
  std::set<std::pair<size_t, size_t>> ready;  // The next stage of each item that no thread has.
  for (size_t item = whole; item < items; ++item) ready.emplace(0, item);
  ParallelFor(items, [&](size_t turn) {
    if (turn < whole) {
      for (size_t stage = 0; stage < stages; ++stage) body(turn, stage);
      return;
    }
    for (std::unique_lock lock(mutex); !ready.empty();) {
      const auto [stage, item] = ready.extract(ready.begin()).value();
      lock.unlock();
      body(item, stage);
      lock.lock();
      if (stage + 1 < stages) ready.emplace(stage + 1, item);
    }
  });
}

absl::Status ForEachInParallel(size_t count, int threads,
                               absl::FunctionRef<absl::Status(size_t)> work) {
  std::vector<absl::Status> outcomes(count);
  std::atomic<bool> has_failed = false;
  ThreadPool(std::min<size_t>(threads, count)).ParallelFor(count, [&](size_t index) {
    if (has_failed) return;
    outcomes[index] = work(index);
    if (!outcomes[index].ok()) has_failed = true;
  });
  const auto failed = std::ranges::find_if_not(outcomes, &absl::Status::ok);
  return failed != outcomes.end() ? *failed : absl::OkStatus();
}

}  // namespace parashard
