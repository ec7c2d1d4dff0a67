#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <vector>

#include "common/concurrency/cancellation.h"
#include "common/telemetry/request_meter.h"
#include "communicator/transport/calls/channel.h"
#include "communicator/transport/flow_control/send_window.h"
#include "proto/table_service_generated.h"
#include "table/index/shards.h"

namespace parashard {

template <typename Operation>
proto::TableRequestT TableRequest(Operation operation) {
  proto::TableRequestT request;
  request.operation.Set(std::move(operation));
  return request;
}

// A client's session with one table server, which makes changes (pushes, inserts and the like)
// exactly-once by sequence numbers and a duplicate window. A request goes as one message to those
// of the server's partitions that it has keys for, and each partition has a sequence of its own.
//
// Change numbers a push once it fits a SendWindow, and the Channel resends it until it is answered.
// The reply is the acknowledgement: it frees the push's place in the window, and runs `on_reply`.
// server/table_service.h describes when the server sends it.
//
// An ordered channel (transport/calls/ordered_calls.h) would not serve here: it forgets its calls
// when the server restarts, whereas a session is in the server's logs and snapshots. It would also
// keep every pull's reply until that is acknowledged, though reads are safe to repeat.
//
// Losing the server cancels `cancellation`, and cancelling that fails all calls. Thread-safe.
class Session {
 public:
  Session(const Runtime& runtime, uint32_t server_index, const Endpoint& endpoint,
          size_t window_bytes, Cancellation& cancellation);

  struct OpenReply {
    uint64_t epoch = 0;  // Of the server's tables.
    bool is_follower = false;
  };

  // Must succeed before any other call.
  void Open(uint32_t server_count, std::function<void(absl::StatusOr<OpenReply>)> on_done);
  // Lets the server forget the session now. Gives up quickly.
  void Close(Channel::ReplyCallback on_reply);

  // For a session that the server closes, as a load does. Open must come next, and no call may be
  // unanswered.
  void Reset();

  // A read sees the changes that this session has sent before it. `reply_bytes` is the size of the
  // arrays that it asks for.
  void Read(proto::TableRequestT request, Frames arrays, size_t reply_bytes,
            Channel::ReplyCallback on_reply);

  // Blocks while the unanswered changes fill the window. Neither a frame nor the whole may be over
  // its limit.
  void Change(proto::TableRequestT request, Frames arrays, Channel::ReplyCallback on_reply);

  Channel& channel() { return channel_; }

 private:
  // Sets the partitions that the request is for, and gives each the number `sequences` has for it.
  // Needs the mutex.
  void Address(proto::TableRequestT& request, const Frames& arrays,
               const std::vector<uint64_t>& sequences) const;
  // Checks that a restarted server has all that it acknowledged.
  void Resume();
  void Call(proto::TableRequestT request, Message message, Channel::ReplyCallback on_reply,
            std::optional<Seconds> deadline = std::nullopt);

  const uint32_t server_index_;
  Cancellation& cancellation_;
  const Clock& clock_;
  prometheus::Gauge& unanswered_gauge_;

  std::atomic<bool> is_closing_{false};
  std::mutex mutex_;
  uint64_t id_ = 0;
  ShardRange shards_;
  // For each partition: the latest change that was sent, and the latest known to have succeeded.
  std::vector<uint64_t> last_sent_ = std::vector<uint64_t>(kMaxPartitions);
  std::vector<uint64_t> last_applied_ = last_sent_;
  // Held until a change has its numbers, so that these are in the order of the window's.
  std::mutex numbering_;
  SendWindow window_;
  RequestMeter meter_;

  Channel channel_;
  const Cancellation::Subscription abort_on_cancel_;
};

}  // namespace parashard
