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

class Router;

template <typename Operation>
proto::TableRequestT TableRequest(Operation operation) {
  proto::TableRequestT request;
  request.operation.Set(std::move(operation));
  return request;
}

// A client's session with one range of shards, which makes changes (pushes, inserts and the like)
// exactly-once by sequence numbers and a duplicate window. A request goes as one message to those
// of the range's partitions that it has keys for, and each partition has a sequence of its own.
//
// Change numbers a push once it fits a SendWindow, and the Channel resends it until it is answered.
// The reply is the acknowledgement: it frees the push's place in the window, and runs `on_reply`.
// server/table_service.h describes when the server sends it.
//
// An ordered channel (transport/calls/ordered_calls.h) would not serve here: it forgets its calls
// when the server restarts, whereas a session is in the server's logs and snapshots. It would also
// keep every pull's reply until that is acknowledged, though reads are safe to repeat.
//
// With a list of servers, each range is on one of them, and the session has a channel to it. In a
// cluster, a Router takes each request to wherever the partitions are.
//
// Losing the range cancels `cancellation`, and cancelling that fails all calls. Thread-safe.
class Session {
 public:
  Session(const Runtime& runtime, uint32_t server_index, const Endpoint& endpoint,
          size_t window_bytes, Cancellation& cancellation);
  // `router` must have connected, and must be stopped before this is destroyed.
  Session(const Runtime& runtime, uint32_t range, Router& router, size_t window_bytes,
          Cancellation& cancellation);

  struct OpenReply {
    std::optional<uint64_t> epoch;  // Of the range's tables. Absent if its partitions differ.
    bool is_follower = false;
    // Not empty: the server is one of a cluster with this coordinator, and has opened nothing.
    std::string coordinator;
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

  // For a change that the other partitions are to get only if the first accepts it. On one server
  // all get it, as they see all requests in one order.
  void ChangeFirstPartition(proto::TableRequestT request, Channel::ReplyCallback on_reply);

  // Checks that a restarted server, or a new primary, has all that was acknowledged.
  void Resume();

  // Uninitialized memory for a request's arrays, which may then be sent with no copy.
  Buffer Allocate(size_t bytes);
  // Adds what this session's replies come by to `pollers`.
  void AddPollers(std::vector<std::shared_ptr<Poller>>& pollers);
  // Only with a list of servers.
  Channel& channel() { return *channel_; }

 private:
  Session(const Runtime& runtime, uint32_t range, size_t window_bytes, Cancellation& cancellation);

  // Sets the partitions that the request is for, and gives each the number `sequences` has for it.
  // Needs the mutex.
  void Address(proto::TableRequestT& request, const Frames& arrays,
               const std::vector<uint64_t>& sequences) const;
  void Call(proto::TableRequestT request, Message message, Channel::ReplyCallback on_reply,
            std::optional<Seconds> deadline = std::nullopt);

  const uint32_t range_;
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

  // It has either a router or a channel.
  Router* router_ = nullptr;
  std::optional<Channel> channel_;
  std::optional<Cancellation::Subscription> abort_on_cancel_;
};

}  // namespace parashard
