#include "communicator/rpc/handler_pool.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <list>
#include <map>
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
    uint32_t depth = 0;
    std::thread thread;
  };

  struct Level {
    std::deque<std::function<void()>> queue;
    size_t running = 0;
    bool has_progressed = false;  // A task has started since the last tick.
  };

  // Needs the mutex. The thread that became idle last goes first, as its caches are warm.
  void Dispatch(uint32_t depth, size_t most_running) {
    Level& level = levels[depth];
    while (is_open && !level.queue.empty() && level.running < most_running) {
      if (idle.empty() && !AddWorker()) return;
      Worker& worker = *idle.back();
      idle.pop_back();
      worker.task = std::move(level.queue.front());
      worker.depth = depth;
      level.queue.pop_front();
      ++level.running;
      level.has_progressed = true;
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
      const uint32_t depth = worker.depth;
      --levels[depth].running;
      Dispatch(depth, kUsualThreads);
      if (levels[depth].running == 0 && levels[depth].queue.empty()) levels.erase(depth);
    }
  }

  std::mutex mutex;
  std::list<Worker> workers;
  std::vector<Worker*> idle;
  std::map<uint32_t, Level> levels;  // Those that have tasks.
  bool is_open = false;
  bool is_closed = false;
  bool is_abandoned = false;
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
  for (const auto& [depth, level] : state_->levels) state_->Dispatch(depth, kUsualThreads);
}

bool HandlerPool::Post(std::function<void()> task, uint32_t depth) {
  const std::lock_guard lock(state_->mutex);
  if (depth > 0 && state_->levels.size() >= kMostDepths && !state_->levels.contains(depth))
    return false;
  state_->levels[depth].queue.push_back(std::move(task));
  state_->Dispatch(depth, kUsualThreads);
  return true;
}

void HandlerPool::Tick() {
  const std::lock_guard lock(state_->mutex);
  for (auto& [depth, level] : state_->levels) {
    const size_t busy = std::min(state_->workers.size() - state_->idle.size(), kMostThreads);
    const size_t more = level.has_progressed ? 0 : std::min(level.running / 8, kMostThreads - busy);
    state_->Dispatch(depth, std::max(level.running + more, kUsualThreads));
    level.has_progressed = false;
  }
}

void HandlerPool::Abandon() {
  const std::lock_guard lock(state_->mutex);
  state_->is_abandoned = true;
}

}  // namespace parashard
