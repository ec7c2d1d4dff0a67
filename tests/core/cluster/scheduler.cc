#include "tests/core/cluster/scheduler.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <ranges>
#include <utility>

namespace parashard {

class Scheduler::Queue final : public Executor {
 public:
  Queue(std::vector<Queue*>& busy, const FakeWorld::Process& process)
      : busy_(busy), process_(process) {}
  ~Queue() override { Queue::Stop(); }

  void Post(std::function<void()> task) override {
    if (is_stopped_) return;
    if (tasks_.empty()) busy_.push_back(this);
    tasks_.push_back(std::move(task));
  }
  void Stop() override {
    is_stopped_ = true;
    std::erase(busy_, this);
    tasks_.clear();
  }

  bool may_run() const { return !process_.frozen; }

  // The task may destroy this queue.
  void RunNext() {
    const std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    if (tasks_.empty()) std::erase(busy_, this);
    task();
  }

 private:
  std::vector<Queue*>& busy_;
  const FakeWorld::Process& process_;
  std::deque<std::function<void()>> tasks_;
  bool is_stopped_ = false;
};

std::unique_ptr<Executor> Scheduler::NewExecutor(const FakeWorld::Process& process) {
  return std::make_unique<Queue>(busy_, process);
}

size_t Scheduler::CountReady() const { return std::ranges::count_if(busy_, &Queue::may_run); }

void Scheduler::Run(size_t index) {
  auto ready = busy_ | std::views::filter(&Queue::may_run);
  (*std::ranges::next(ready.begin(), static_cast<ptrdiff_t>(index)))->RunNext();
}

}  // namespace parashard
