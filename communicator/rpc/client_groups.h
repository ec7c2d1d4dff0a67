#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>

#include "communicator/transport/calls/liveness.h"
#include "communicator/transport/calls/responder.h"
#include "communicator/transport/runtime.h"
#include "proto/rpc_generated.h"

namespace parashard {

struct ServiceSettings {
  uint32_t server_id = 0;
  // In each group.
  uint32_t client_count = 1;
  // Serve group after group, instead of ending with the first.
  bool keep_alive = false;
};

// The clients of one server: who has come, who has gone, and who waits at a barrier. Server 0
// decides who is in which group. Not thread-safe.
class ClientGroups {
 public:
  ClientGroups(const Runtime& runtime, const Liveness& presence, const ServiceSettings& settings,
               uint32_t server_count)
      : runtime_(runtime), presence_(presence), settings_(settings), server_count_(server_count) {}

  void Join(uint64_t client, const proto::JoinGroupT& join, const Responder& responder);
  void Meet(uint64_t client, const Responder& responder);
  void Leave(uint64_t client) { Drop(client, "has left"); }
  void Tick();

  // How `client` joined, unless it has gone.
  absl::StatusOr<proto::JoinGroupT> Find(uint64_t client) const;

  bool has_clients() const { return !clients_.empty(); }

  // Whether a server without keep_alive has had all its clients, and some have gone.
  bool is_ending() const;

  // Set once a server without keep_alive has no more to do.
  const std::optional<absl::Status>& outcome() const { return outcome_; }

 private:
  struct Group {
    int64_t id = 0;
    uint32_t arrived = 0;
    uint32_t gone = 0;
    Seconds last_arrival{0};
    absl::Status loss;  // Why it can meet no more.
    std::map<uint32_t, Responder> at_barrier;
    Seconds notice_at{0};
    Seconds notice_interval{0};
  };

  struct Applicant {
    uint64_t client;
    proto::JoinGroupT join;
    Responder responder;
  };

  absl::Status CheckFits(const proto::JoinGroupT& join) const;
  // Gives nothing if the client must wait for its group's last run to end.
  std::optional<absl::StatusOr<proto::JoinGroupT>> Place(proto::JoinGroupT join);
  void Drop(uint64_t client, std::string_view why);
  static void FailBarriers(Group& group, const absl::Status& reason);
  void End(uint64_t serial, const absl::Status& outcome);
  void SayWaiting(Group& group) const;

  const Runtime& runtime_;
  const Liveness& presence_;
  const ServiceSettings settings_;
  const uint32_t server_count_;
  uint64_t groups_begun_ = 0;
  std::map<uint64_t, Group> groups_;  // By serial.
  std::map<uint64_t, proto::JoinGroupT> clients_;
  std::deque<Applicant> applicants_;
  std::optional<absl::Status> outcome_;
};

}  // namespace parashard
