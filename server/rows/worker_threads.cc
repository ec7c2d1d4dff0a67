#include "server/rows/worker_threads.h"

#include <algorithm>
#include <utility>

namespace parashard {

WorkerThreads::WorkerThreads(int threads) : working_(std::max(threads, 1)), queues_(threads) {
  for (int worker = 0; worker < threads; ++worker)
    threads_.emplace_back([this, worker] { Run(worker); });
}

WorkerThreads::~WorkerThreads() {
  for (auto& queue : queues_) queue.Close();
}

void WorkerThreads::Submit(ShardRange owned, const WorkExtent& extent,
                           std::function<void(ShardRange)> work, std::function<void()> on_done) {
  std::vector<size_t> touched;
  for (size_t worker = 0; worker < queues_.size(); ++worker) {
    const ShardRange piece = owned.Piece(worker, queues_.size());
    if (piece.begin < extent.shards.end && piece.end > extent.shards.begin)
      touched.push_back(worker);
  }
  // Below this, waking the threads takes longer than the work.
  constexpr size_t kSmallTask = 64 << 10;
  if (touched.empty() || (extent.bytes < kSmallTask && unfinished_ == 0)) {
    if (extent.shards.begin < extent.shards.end) {
      const auto locks = LockAll();
      work(owned);
    }
    on_done();
    return;
  }
  ++unfinished_;
  const auto task =
      std::make_shared<Task>(owned, std::move(work), std::move(on_done), touched.size());
  for (const size_t worker : touched) queues_[worker].Push(task);
}

void WorkerThreads::Drain() {
  for (uint32_t count = unfinished_; count > 0; count = unfinished_) unfinished_.wait(count);
}

std::vector<std::unique_lock<std::mutex>> WorkerThreads::LockAll() {
  Drain();
  std::vector<std::unique_lock<std::mutex>> locks;
  locks.reserve(working_.size());
  for (std::mutex& mutex : working_) locks.emplace_back(mutex);
  return locks;
}

std::unique_lock<std::mutex> WorkerThreads::LockShard(ShardRange owned, uint32_t shard) {
  size_t worker = 0;
  while (!owned.Piece(worker, working_.size()).contains(shard)) ++worker;
  return std::unique_lock(working_[worker]);
}

void WorkerThreads::Run(size_t worker) {
  while (const auto next = queues_[worker].Pop()) {
    Task& task = **next;
    {
      const std::lock_guard lock(working_[worker]);
      task.work(task.shards.Piece(worker, queues_.size()));
    }
    if (--task.workers_left > 0) continue;
    task.on_done();
    if (--unfinished_ == 0) unfinished_.notify_all();
  }
}

}  // namespace parashard
