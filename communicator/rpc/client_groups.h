#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>

#include "coordinator/coordinator.h"

namespace parashard {

struct ServiceSettings {
  uint32_t server_id = 0;
  // In each group.
  uint32_t client_count = 1;
  // Serve group after group, instead of ending with the first.
  bool keep_alive = false;
};

// The coordinator's policy on a service's server, whose groups are those of its clients. Server 0
// assigns groups and ranks, and runs the barriers. A client then joins the other servers with what
// server 0 gave it. A group that has failed can use no barrier, but is served until all its clients
// have gone.
class ClientGroups final : public GroupPolicy {
 public:
  static constexpr char kNoun[] = "client";

  // What the server needs to know of its groups.
  struct Summary {
    // The group id and the rank of each client that has not gone, by channel.
    std::map<uint64_t, std::pair<int64_t, uint32_t>> clients;
    // Without keep_alive: all clients have joined, and some have gone.
    bool is_ending = false;
    // Without keep_alive: set once the server has no more to do.
    std::optional<absl::Status> outcome;
  };

  // `publish` runs on the coordinator's thread after each change, before any client hears of it.
  ClientGroups(const Runtime& runtime, const Liveness& liveness, const ServiceSettings& settings,
               uint32_t server_count, std::function<void(Summary)> publish)
      : GroupPolicy(runtime, liveness),
        settings_(settings),
        server_count_(server_count),
        publish_(std::move(publish)) {}

  std::optional<absl::Status> Admit(uint64_t client, const proto::JoinT& join, Seconds) override;
  void AfterReview() override;
  absl::Status Commit() override;

 private:
  const ServiceSettings settings_;
  const uint32_t server_count_;
  const std::function<void(Summary)> publish_;
  uint64_t groups_begun_ = 0;
  std::optional<absl::Status> outcome_;
};

}  // namespace parashard
