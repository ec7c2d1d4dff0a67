#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>

#include "common/concurrency/executor.h"

namespace parashard {

// Runs tasks on an executor that others share, and can be stopped without stopping that.
class ScopedExecutor final : public Executor {
 public:
  // `shared` must outlive the calls of Post.
  explicit ScopedExecutor(Executor& shared) : shared_(shared) {}
  ~ScopedExecutor() override { ScopedExecutor::Stop(); }

  void Post(std::function<void()> task) override {
    shared_.Post([state = state_, task = std::move(task)] {
      const std::lock_guard lock(state->running);
      if (!state->is_stopped) task();
    });
  }

  void Stop() override {
    state_->is_stopped = true;
    const std::lock_guard lock(state_->running);
  }

 private:
  struct State {
    std::mutex running;
    std::atomic<bool> is_stopped{false};
  };

  Executor& shared_;
  const std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace parashard
