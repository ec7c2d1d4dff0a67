#pragma once

#include <atomic>
#include <bitset>
#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "common/concurrency/executor.h"
#include "communicator/transport/network.h"
#include "table/index/shards.h"

namespace parashard {

// The threads that own a server's partitions. Each runs its tasks in the order they were posted.
//
// A thread that runs out of tasks spins for a moment before it sleeps, and the first one busy-polls
// the socket meanwhile. A request that follows soon thus reaches its partition with no hand-off and
// no wake-up. Thread-safe.
class PartitionThreads {
 public:
  using Task = std::function<void(size_t thread)>;
  using Set = std::bitset<kMaxPartitions>;

  PartitionThreads(size_t count, const ExecutorFactory& new_executor, Poller& socket);
  ~PartitionThreads() { Stop(); }

  size_t size() const { return threads_.size(); }

  // The thread that owns a partition. Neighbours have different ones, so that any run of them that
  // a server holds keeps all its threads busy.
  static size_t OwnerOf(uint32_t partition, size_t threads) {
    return partition % kMaxPartitions % threads;
  }
  size_t OwnerOf(uint32_t partition) const { return OwnerOf(partition, size()); }

  // Posts `task` to each of `threads`. Any two tasks have the same order on all threads.
  void Post(Set threads, Task task);
  void PostToAll(Task task) { Post(Set().set(), std::move(task)); }
  void PostToOne(size_t thread, Task task);
  // A barrier: `task` runs once, after all earlier tasks and before all later ones.
  void PostExclusive(std::function<void()> task);

  // No task is running or will run when this returns.
  void Stop();

 private:
  struct Work {
    Task task;
    bool is_exclusive = false;
    size_t arrivals = 0;  // Of threads, at an exclusive task.
  };

  struct Thread {
    std::deque<std::shared_ptr<Work>> queue;
    std::atomic<bool> has_work{false};  // For spinning without the mutex.
    bool is_awake = false;              // RunNext is posted or running, or waits at a barrier.
    std::unique_ptr<Executor> executor;
  };

  // Needs the mutex.
  void Enqueue(size_t thread, std::shared_ptr<Work> work);
  void Schedule(size_t thread);
  void RunNext(size_t thread);
  void AwaitWork(size_t thread);
  void StopPolling(size_t thread);

  Poller& socket_;
  bool is_polling_ = false;  // Only for the first thread.
  std::mutex mutex_;
  std::vector<Thread> threads_;
};

}  // namespace parashard
