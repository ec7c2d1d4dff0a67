#include "common/concurrency/executor.h"

#include <thread>
#include <utility>

#include "common/concurrency/work_queue.h"

namespace parashard {
namespace {

class ThreadExecutor final : public Executor {
 public:
  ~ThreadExecutor() override { ThreadExecutor::Stop(); }

  void Post(std::function<void()> task) override { tasks_.Push(std::move(task)); }

  void Stop() override {
    thread_.request_stop();
    tasks_.Close();
    if (thread_.joinable()) thread_.join();
  }

 private:
  WorkQueue<std::function<void()>> tasks_;
  std::jthread thread_{[this](const std::stop_token& stop) {
    while (const auto task = tasks_.Pop()) {
      if (!stop.stop_requested()) (*task)();
    }
  }};
};

}  // namespace

std::unique_ptr<Executor> NewThreadExecutor() { return std::make_unique<ThreadExecutor>(); }

}  // namespace parashard
