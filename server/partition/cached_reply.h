#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "server/partition/gathered_reply.h"
#include "server/wal/write_ahead_log.h"

namespace parashard {

// The reply to a change, kept so that a resend gets the same one. Every change is acknowledged
// here. The reply is sent once it has a result, has been released, and has a responder.
// Thread-safe.
class CachedReply : public std::enable_shared_from_this<CachedReply> {
 public:
  explicit CachedReply(WriteAheadLog& wal) : wal_(wal) {}

  // Sets the result, and releases it once all log records up to now are durable.
  void SendWhenDurable(absl::StatusOr<Message> result) {
    SetResult(std::move(result));
    wal_.AfterDurable([self = shared_from_this()] { self->Release(); });
  }

  void SetResult(absl::StatusOr<Message> result) {
    const std::lock_guard lock(mutex_);
    result_ = std::move(result);
  }

  void Release() {
    const std::lock_guard lock(mutex_);
    is_released_ = true;
    if (responder_) std::exchange(responder_, std::nullopt)->Reply(*result_);
  }

  // Makes `responder` the recipient. Returns whether the reply was ready, and so has been sent.
  bool Attach(const PartitionResponder& responder) {
    const std::lock_guard lock(mutex_);
    if (is_released_) {
      responder.Reply(*result_);
    } else {
      responder_ = responder;
    }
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
  WriteAheadLog& wal_;
  std::mutex mutex_;
  std::optional<PartitionResponder> responder_;
  std::optional<absl::StatusOr<Message>> result_;
  bool is_released_ = false;
};

}  // namespace parashard
