#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "common/concurrency/work_queue.h"
#include "server/rows/row_work.h"
#include "table/index/shards.h"

namespace parashard {

// The threads that work on rows. Each owns a range of the server's shards and runs tasks in the
// order of submission. So every shard sees one order of changes, and rows need no locks. Call it
// from the dispatcher thread, except for LockShard.
class WorkerThreads {
 public:
  // With no threads, tasks run in Submit.
  explicit WorkerThreads(int threads);
  // Finishes the tasks.
  ~WorkerThreads();

  // Runs `work` on those pieces of `owned` that the extent touches, then `on_done`, on any
  // threads. Drain before passing other owned shards than last time.
  void Submit(ShardRange owned, const WorkExtent& extent, std::function<void(ShardRange)> work,
              std::function<void()> on_done);

  bool is_idle() const { return unfinished_ == 0; }

  // Waits for all tasks.
  void Drain();

  // Drains. While the result lives, the caller alone may touch any row.
  [[nodiscard]] std::vector<std::unique_lock<std::mutex>> LockAll();

  // Pauses the thread that owns `shard` between two tasks. Thread-safe.
  [[nodiscard]] std::unique_lock<std::mutex> LockShard(ShardRange owned, uint32_t shard);

 private:
  struct Task {
    ShardRange shards;
    std::function<void(ShardRange)> work;
    std::function<void()> on_done;
    std::atomic<size_t> workers_left;
  };

  void Run(size_t worker);

  std::atomic<uint32_t> unfinished_{0};
  std::vector<std::mutex> working_;  // One for each thread, and at least one.
  std::vector<WorkQueue<std::shared_ptr<Task>>> queues_;
  std::vector<std::jthread> threads_;
};

}  // namespace parashard
