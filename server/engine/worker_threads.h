#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "common/concurrency/work_queue.h"
#include "server/engine/row_work.h"
#include "table/index/shards.h"

namespace parashard {

// The threads that touch rows. Each owns a slice of the server's shards and takes tasks in the
// order they were submitted. So every shard sees one order of changes, and rows need no locks.
// Only one thread may call the methods, but for LockShard.
class WorkerThreads {
 public:
  // With no threads, tasks run in Submit.
  explicit WorkerThreads(int threads);
  // Finishes the tasks.
  ~WorkerThreads();

  // Runs `work` on those pieces of `owned` that the extent touches, then `on_done`, on any
  // threads. Drain before passing other owned shards than last time.
  void Submit(ShardRange owned, const Extent& extent, std::function<void(ShardRange)> work,
              std::function<void()> on_done);

  bool is_idle() const { return unfinished_ == 0; }

  // Waits for all tasks.
  void Drain();

  // Drains. While the result lives, the caller alone may touch any row.
  [[nodiscard]] std::vector<std::unique_lock<std::mutex>> LockAll();

  // Pauses the lane of one of the `owned` shards between two tasks. Thread-safe.
  [[nodiscard]] std::unique_lock<std::mutex> LockShard(ShardRange owned, uint32_t shard);

 private:
  struct Task {
    ShardRange shards;
    std::function<void(ShardRange)> work;
    std::function<void()> on_done;
    std::atomic<size_t> lanes_left;
  };

  void Run(size_t lane);

  std::atomic<uint32_t> unfinished_{0};
  std::vector<std::mutex> working_;  // One for each lane, and at least one.
  std::vector<WorkQueue<std::shared_ptr<Task>>> queues_;
  std::vector<std::jthread> threads_;
};

}  // namespace parashard
