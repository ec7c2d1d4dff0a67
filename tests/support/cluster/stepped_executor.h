#pragma once

#include <deque>
#include <functional>
#include <list>
#include <utility>

#include "common/concurrency/executor.h"

namespace parashard {

using Tasks = std::deque<std::function<void()>>;

// Only queues its tasks, in an entry of `all`. The test runs them.
class SteppedExecutor final : public Executor {
 public:
  explicit SteppedExecutor(std::list<Tasks>& all) : all_(all), own_(all.emplace(all.end())) {}
  ~SteppedExecutor() override { all_.erase(own_); }

  void Post(std::function<void()> task) override { own_->push_back(std::move(task)); }
  void Stop() override { own_->clear(); }

 private:
  std::list<Tasks>& all_;
  const std::list<Tasks>::iterator own_;
};

}  // namespace parashard
