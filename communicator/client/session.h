#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>

#include "common/concurrency/cancellation.h"
#include "common/telemetry/request_meter.h"
#include "communicator/transport/calls/channel.h"
#include "proto/table_service_generated.h"

namespace parashard {

template <typename Operation>
proto::TableRequestT TableRequest(Operation operation) {
  proto::TableRequestT request;
  request.operation.Set(std::move(operation));
  return request;
}

// A client's session with one table server, which applies the session's changes exactly once
// and in order, however often they are sent. Losing the server cancels `cancellation`, and
// cancelling that fails all calls. Thread-safe.
class Session {
 public:
  Session(const Runtime& runtime, uint32_t server_index, const Endpoint& endpoint,
          size_t window_bytes, Cancellation& cancellation);

  struct Greeting {
    uint64_t epoch = 0;  // Of the server's tables.
    bool is_follower = false;
  };

  // Must succeed before any other call.
  void Open(uint32_t server_count, std::function<void(absl::StatusOr<Greeting>)> on_done);
  // Lets the server forget the session now. Gives up quickly.
  void Close(Channel::ReplyCallback on_reply);

  // For a session that the server closes, as a load does. Open must come next, and no call may be
  // unanswered.
  void Reset();

  // `reply_bytes` is the size of the arrays that it asks for.
  void Read(proto::TableRequestT request, Frames arrays, size_t reply_bytes,
            Channel::ReplyCallback on_reply);

  // Blocks while the unanswered changes fill the window. Neither a frame nor the whole may be over
  // its limit.
  void Change(proto::TableRequestT request, Frames arrays, Channel::ReplyCallback on_reply);

 private:
  // Checks that a restarted server has all that it acknowledged.
  void Resume();
  void Call(proto::TableRequestT request, Message message, Channel::ReplyCallback on_reply,
            std::optional<Seconds> deadline = std::nullopt);

  const uint32_t server_index_;
  const size_t window_bytes_;
  Cancellation& cancellation_;
  const Clock& clock_;
  prometheus::Gauge& unanswered_gauge_;

  std::atomic<bool> is_closing_{false};
  std::mutex mutex_;
  std::condition_variable window_moved_;
  uint64_t id_ = 0;
  uint64_t next_sequence_ = 1;
  uint64_t last_applied_ = 0;              // The latest change that is known to have succeeded.
  std::map<uint64_t, size_t> unanswered_;  // Their bytes, by sequence number.
  size_t unanswered_bytes_ = 0;
  RequestMeter meter_;

  Channel channel_;
  const Cancellation::Subscription abort_on_cancel_;
};

}  // namespace parashard
