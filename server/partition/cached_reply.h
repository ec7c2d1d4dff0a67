#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "communicator/transport/calls/responder.h"
#include "server/wal/write_ahead_log.h"

namespace parashard {

// The answer to a change, kept for whenever the client asks again. Thread-safe.
class CachedReply : public std::enable_shared_from_this<CachedReply> {
 public:
  explicit CachedReply(WriteAheadLog& journal) : journal_(journal) {}

  // Decides, and releases the answer once the journal has all that led to it.
  void Set(absl::StatusOr<Message> result) {
    Decide(std::move(result));
    journal_.AfterDurable([self = shared_from_this()] { self->Release(); });
  }

  void Decide(absl::StatusOr<Message> result) {
    const std::lock_guard lock(mutex_);
    result_ = std::move(result);
  }

  void Release() {
    const std::lock_guard lock(mutex_);
    is_released_ = true;
    if (responder_) responder_->Reply(*result_);
  }

  // Answers now if it can, and returns true; otherwise later.
  bool Answer(const Responder& responder) {
    const std::lock_guard lock(mutex_);
    responder_ = responder;
    if (is_released_) responder.Reply(*result_);
    return is_released_;
  }

  bool is_plain_success() {
    const std::lock_guard lock(mutex_);
    return is_released_ && result_->ok() && (*result_)->size() == 0;
  }

  std::optional<absl::StatusOr<Message>> result() {
    const std::lock_guard lock(mutex_);
    return result_;
  }

 private:
  WriteAheadLog& journal_;
  std::mutex mutex_;
  std::optional<Responder> responder_;
  std::optional<absl::StatusOr<Message>> result_;
  bool is_released_ = false;
};

}  // namespace parashard
