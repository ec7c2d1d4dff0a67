#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "common/concurrency/cancellation.h"
#include "coordinator/placement/member_channels.h"
#include "coordinator/placement/placement_client.h"
#include "proto/table_service_generated.h"

namespace parashard {

// Takes a client's requests to the primaries of their partitions, by the cluster's map. A request
// goes as one piece for each run of partitions that have one primary. A piece is sent again,
// perhaps split further, when a partition gets a new primary or the server says that it is not the
// one. Sequence numbers make that safe: see session.h.
//
// A partition that stays out of reach cancels `cancellation`, with the cause, and cancelling that
// fails all calls. Thread-safe.
class Router {
 public:
  Router(const Runtime& runtime, std::shared_ptr<Election> election, Cancellation& cancellation);
  // Calls in flight fail.
  ~Router();

  // `on_done` runs once, when the cluster exists or has not in time. Call this first, and once.
  void Connect(std::function<void(absl::StatusOr<ShardMap>)> on_done);
  // `on_failover` is told of each range in which a partition has got a new primary.
  void OnFailover(std::function<void(uint32_t range)> on_failover);

  // Sets the request's session, as each partition's reply to OpenSession has given it. Errors name
  // their server.
  void Call(proto::TableRequestT request, Message message, Channel::ReplyCallback on_reply,
            std::optional<Seconds> deadline);
  // For a request that needs no session. Works even if the client is cancelled, and gives up soon.
  void Tell(proto::TableRequestT request, Channel::ReplyCallback on_reply);

  // The cluster's servers that are up, by the newest map.
  std::vector<Endpoint> LiveServers();

  Buffer Allocate(uint32_t range, size_t bytes);
  void AddPollers(uint32_t range, std::vector<std::shared_ptr<Poller>>& pollers);

 private:
  struct Whole {
    proto::TableRequestT request;
    Message message;
    Channel::ReplyCallback on_reply;
    std::optional<Seconds> expires_at;
    bool outlasts_cancellation = false;
    size_t unanswered = 0;                // Partitions.
    std::map<uint32_t, Message> replies;  // By their pieces' first partitions.
    absl::Status status;
  };
  struct Piece {
    std::shared_ptr<Whole> whole;
    // The ids of its partitions: [begin, end).
    uint32_t begin;
    uint32_t end;
    // Null while it waits to be sent again.
    std::shared_ptr<Channel> channel;
    uint64_t call = 0;
    uint64_t map_version = 0;  // By which it was sent.
    Seconds retry_at{0};
    Seconds retry_interval{0.01};
    // For how long it has had no server that could answer.
    Seconds stalled{0};
  };
  // What must happen once the mutex is released, as channels may call back at once.
  using Actions = std::vector<std::function<void()>>;

  void Start(Whole whole, std::optional<Seconds> deadline);
  void OnMap(std::shared_ptr<const ClusterMap> map);
  void OnTick();
  void OnReply(uint64_t serial, absl::StatusOr<Message> reply);
  void FailAll(const absl::Status& reason, bool spares_tells);

  // These need the mutex.
  void Route(const Piece& piece, Actions& actions);
  void Send(Piece piece, uint64_t session, Actions& actions);
  Piece Withdraw(uint64_t serial, Actions& actions);
  static void Finish(const Piece& piece, absl::StatusOr<Message> reply, Actions& actions);
  absl::Status CheckStall(const Piece& piece);
  absl::Status NotCreated();

  const Runtime& runtime_;
  Cancellation& cancellation_;
  prometheus::Counter& reroutes_;

  std::mutex mutex_;
  AwakeTime time_;
  absl::Status failure_;
  std::function<void(absl::StatusOr<ShardMap>)> on_connected_;
  std::function<void(uint32_t)> on_failover_;
  std::shared_ptr<const ClusterMap> map_;
  std::vector<uint64_t> sessions_;  // By partition.
  uint64_t next_serial_ = 1;
  std::map<uint64_t, Piece> pieces_;  // By serial number.
  Seconds next_notice_{0};

  MemberChannels channels_;
  std::optional<PlacementClient> coordinator_;
  std::unique_ptr<Timer> timer_;
  std::optional<Cancellation::Subscription> fail_on_cancel_;
};

}  // namespace parashard
