#include "common/concurrency/executor.h"

#include <mutex>
#include <thread>
#include <utility>

#include "common/concurrency/work_queue.h"

namespace parashard {
namespace {

class ThreadExecutor final : public Executor {
 public:
  ~ThreadExecutor() override { ThreadExecutor::Stop(); }

  void Post(std::function<void()> task) override {
    std::call_once(started_, [this] {
      thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
    });
    tasks_.Push(std::move(task));
  }

  void Stop() override {
    std::call_once(started_, [] {});
    thread_.request_stop();
    tasks_.Close();
    if (thread_.joinable()) thread_.join();
  }

 private:
  void Run(const std::stop_token& stop) {
    while (const auto task = tasks_.Pop()) {
      if (!stop.stop_requested()) (*task)();
    }
  }

  WorkQueue<std::function<void()>> tasks_;
  std::once_flag started_;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Executor> NewThreadExecutor() { return std::make_unique<ThreadExecutor>(); }

}  // namespace parashard
