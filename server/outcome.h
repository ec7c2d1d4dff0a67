#pragma once

#include <mutex>
#include <optional>
#include <utility>

#include "communicator/transport/listener.h"

namespace parashard {

// The answer to a change, kept for whenever the client asks again. Thread-safe.
class Outcome {
 public:
  explicit Outcome(Responder responder) : responder_(std::move(responder)) {}

  void Set(absl::StatusOr<Message> result) {
    const std::lock_guard lock(mutex_);
    responder_.Reply(result_.emplace(std::move(result)));
  }

  // Answers a repeat of the change: now if it can, and returns true; otherwise later.
  bool AnswerRepeat(const Responder& responder) {
    const std::lock_guard lock(mutex_);
    responder_ = responder;
    if (result_) responder_.Reply(*result_);
    return result_.has_value();
  }

 private:
  std::mutex mutex_;
  Responder responder_;
  std::optional<absl::StatusOr<Message>> result_;
};

}  // namespace parashard
