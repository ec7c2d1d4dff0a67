#include "communicator/rpc/handler_pool.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace parashard {

struct HandlerPool::State : std::enable_shared_from_this<State> {
  struct Worker {
    std::condition_variable called;
    std::function<void()> task;  // Set while it is busy.
    std::thread thread;
  };

  // Needs the mutex. The thread that came to rest last goes first, as its caches are warm.
  void Dispatch(int most_threads) {
    while (is_open && !(urgent.empty() && usual.empty())) {
      auto& queue = urgent.empty() ? usual : urgent;
      if (urgent.empty() && std::cmp_greater_equal(workers.size() - idle.size(), most_threads)) {
        return;
      }
      if (idle.empty() && !AddWorker()) return;
      Worker& worker = *idle.back();
      idle.pop_back();
      worker.task = std::move(queue.front());
      queue.pop_front();
      has_moved = true;
      worker.called.notify_one();
    }
  }

  bool AddWorker() {
    Worker& worker = workers.emplace_back();
    try {
      worker.thread = std::thread([self = shared_from_this(), &worker] { self->Work(worker); });
    } catch (const std::system_error&) {
      workers.pop_back();  // The next tick tries again.
      return false;
    }
    idle.push_back(&worker);
    return true;
  }

  void Work(Worker& worker) {
    std::unique_lock lock(mutex);
    while (true) {
      worker.called.wait(lock, [&] { return worker.task || is_closed; });
      if (!worker.task) return;
      std::function<void()> task = std::exchange(worker.task, [] {});
      lock.unlock();
      task();
      task = nullptr;
      lock.lock();
      worker.task = nullptr;
      idle.push_back(&worker);
      Dispatch(kUsualThreads);
    }
  }

  std::mutex mutex;
  std::list<Worker> workers;
  std::vector<Worker*> idle;
  std::deque<std::function<void()>> urgent, usual;
  bool is_open = false;
  bool is_closed = false;
  bool is_abandoned = false;
  bool has_moved = false;  // Since the last tick.
};

HandlerPool::HandlerPool() : state_(std::make_shared<State>()) {}

HandlerPool::~HandlerPool() {
  std::unique_lock lock(state_->mutex);
  state_->is_open = false;
  state_->is_closed = true;
  for (State::Worker& worker : state_->workers) {
    worker.called.notify_one();
    if (worker.task && state_->is_abandoned) worker.thread.detach();
  }
  lock.unlock();
  for (State::Worker& worker : state_->workers) {
    if (worker.thread.joinable()) worker.thread.join();
  }
}

void HandlerPool::Open() {
  const std::lock_guard lock(state_->mutex);
  state_->is_open = true;
  state_->Dispatch(kUsualThreads);
}

void HandlerPool::Post(std::function<void()> task, bool is_urgent) {
  const std::lock_guard lock(state_->mutex);
  (is_urgent ? state_->urgent : state_->usual).push_back(std::move(task));
  state_->Dispatch(kUsualThreads);
}

void HandlerPool::Tick() {
  const std::lock_guard lock(state_->mutex);
  if (!state_->has_moved) {
    const auto busy = static_cast<int>(state_->workers.size() - state_->idle.size());
    state_->Dispatch(std::clamp(busy + busy / 8, kUsualThreads, kMostThreads));
  }
  state_->has_moved = false;
}

void HandlerPool::Abandon() {
  const std::lock_guard lock(state_->mutex);
  state_->is_abandoned = true;
}

}  // namespace parashard
