#include "server/partition_set/partition_threads.h"

#include <algorithm>

#include "common/concurrency/spinner.h"

namespace parashard {

PartitionThreads::PartitionThreads(size_t count, const ExecutorFactory& new_executor,
                                   Poller& socket)
    : socket_(socket), threads_(count) {
  for (Thread& thread : threads_) thread.executor = new_executor();
}

void PartitionThreads::Stop() {
  for (Thread& thread : threads_) thread.executor->Stop();
  StopPolling(0);
}

void PartitionThreads::Post(Set threads, Task task) {
  const auto work = std::make_shared<Work>(std::move(task));
  const std::lock_guard lock(mutex_);
  for (size_t thread = 0; thread < size(); ++thread) {
    if (threads[thread]) Enqueue(thread, work);
  }
}

void PartitionThreads::PostToOne(size_t thread, Task task) {
  const std::lock_guard lock(mutex_);
  Enqueue(thread, std::make_shared<Work>(std::move(task)));
}

void PartitionThreads::PostExclusive(std::function<void()> task) {
  const auto work = std::make_shared<Work>([task = std::move(task)](size_t) { task(); },
                                           /*is_exclusive=*/true);
  const std::lock_guard lock(mutex_);
  for (size_t thread = 0; thread < size(); ++thread) Enqueue(thread, work);
}

void PartitionThreads::Enqueue(size_t thread, std::shared_ptr<Work> work) {
  threads_[thread].queue.push_back(std::move(work));
  threads_[thread].has_work = true;
  if (!std::exchange(threads_[thread].is_awake, true)) Schedule(thread);
}

void PartitionThreads::Schedule(size_t thread) {
  threads_[thread].executor->Post([this, thread] { RunNext(thread); });
}

void PartitionThreads::RunNext(size_t thread) {
  AwaitWork(thread);
  Thread& own = threads_[thread];
  std::unique_lock lock(mutex_);
  if (own.queue.empty()) {
    own.is_awake = false;
    lock.unlock();
    return StopPolling(thread);
  }
  const std::shared_ptr<Work> work = std::move(own.queue.front());
  own.queue.pop_front();
  own.has_work = !own.queue.empty();
  lock.unlock();
  // A lone thread looks at the socket again before its next task. With several, the network thread
  // receives meanwhile, so that the others are not kept waiting.
  if (work->is_exclusive || size() > 1) StopPolling(thread);
  if (!work->is_exclusive) {
    work->task(thread);
    return Schedule(thread);
  }
  lock.lock();
  if (++work->arrivals < size()) return;
  lock.unlock();
  work->task(thread);
  for (size_t each = 0; each < size(); ++each) Schedule(each);
}

void PartitionThreads::AwaitWork(size_t thread) {
  const std::atomic<bool>& has_work = threads_[thread].has_work;
  const auto poll = [&] {
    if (thread == 0 && is_polling_) socket_.Poll();
    return has_work.load();
  };
  if (poll() || !socket_.has_links()) return;
  if (thread == 0 && !std::exchange(is_polling_, true)) socket_.BeginPolling();
  SpinUntil(poll);
}

void PartitionThreads::StopPolling(size_t thread) {
  if (thread == 0 && std::exchange(is_polling_, false)) socket_.EndPolling();
}

}  // namespace parashard
