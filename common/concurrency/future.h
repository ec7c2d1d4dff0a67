#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "common/concurrency/interrupt.h"

namespace parashard {

// A result that comes later: an absl::Status or an absl::StatusOr. Copies share it. Thread-safe.
template <typename Result>
class Future {
 public:
  // An interrupted wait leaves the future as it is.
  Result Wait(const Interrupt& interrupt = nullptr) const {
    std::unique_lock lock(state_->mutex);
    PS_RETURN_IF_ERROR(
        Await(state_->changed, lock, [&] { return state_->result.has_value(); }, interrupt));
    return *state_->result;
  }

  bool is_ready() const {
    const std::lock_guard lock(state_->mutex);
    return state_->result.has_value();
  }

  // For whoever does the work. The first result stays.
  void Set(Result result) const {
    {
      const std::lock_guard lock(state_->mutex);
      if (!state_->result) state_->result = std::move(result);
    }
    state_->changed.notify_all();
  }

 private:
  struct State {
    std::mutex mutex;
    std::condition_variable changed;
    std::optional<Result> result;
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace parashard
