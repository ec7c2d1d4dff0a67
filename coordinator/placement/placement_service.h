#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>

#include "common/clock.h"
#include "common/concurrency/executor.h"
#include "communicator/transport/calls/channel.h"
#include "communicator/transport/calls/listener.h"
#include "coordinator/election/election.h"
#include "coordinator/placement/reconfiguration.h"

namespace parashard {

// The part of the coordinator that keeps a cluster's map. It hears the servers' reports, decides
// which are dead, changes the map by the rules of balance.h and reconfiguration.h, stores it, and
// only then tells those who watch it. It is on no data path.
//
// It has a thread of its own, and serves for one term of its leader.
class PlacementService final : public Service {
 public:
  // The listener must give it no more events once this is being destroyed, and must outlive it.
  PlacementService(const Runtime& runtime, std::shared_ptr<CoordinatorStore> store,
                   std::unique_ptr<Executor> executor);
  ~PlacementService() override { executor_->Stop(); }

  void Handle(Request request) override;
  void Tick() override;

 private:
  // What is known of one run of a member. It is not stored: the next report brings it again.
  struct Contact {
    Member member;
    proto::ReportMemberT report;  // Its sequence is 0 until one has come.
    Seconds first_heard{0};
    Seconds last_heard{0};
    Seconds rests_until{0};
    Seconds doubted_since{0};
    // A later run of the same folder, at another address.
    Member rival;
    Seconds rival_since{0};
    // Set by the probe, a connection that shows at once when the process is gone.
    std::atomic<bool> is_unreachable{false};
    std::atomic<bool> is_replaced{false};
    std::unique_ptr<Channel> probe;
  };
  struct Watcher {
    proto::WatchMapT watch;
    Seconds since;
    Responder responder;
  };
  struct PastMap {
    ClusterMap map;
    Buffer changes_since;  // Empty until a watcher needs them.
  };

  // Reads the stored map, unless that has been done.
  absl::Status Restore();
  absl::Status Dispatch(const Request& request);
  absl::Status Hear(const proto::ReportMemberT& report);
  absl::Status CheckFits(const proto::ReportMemberT& report) const;
  // Whether a job's server would join servers that outlast it.
  bool IsStranger(const Member& server) const;
  absl::Status HoldRival(Contact& holder, const Member& rival);
  absl::Status Drain(const Endpoint& endpoint, bool gives_up);
  Contact& AddContact(const Member& member);
  bool IsDead(const Contact& contact) const;

  // Works out the next map, and publishes it if it differs.
  void Review();
  // Brings the members of `next` up to date, and returns the news of those that are up.
  std::map<uint64_t, MemberNews> ReviewMembers(ClusterMap& next);
  std::set<uint64_t> FindGone(const ClusterMap& next) const;
  void CreateIfReady(ClusterMap& next) const;
  absl::Status Publish(ClusterMap next);
  // The map, or only its changes if the watcher has a recent version.
  Buffer EncodeFor(const proto::WatchMapT& watch);
  void LogChanges(const ClusterMap& next) const;

  const Runtime& runtime_;
  const std::shared_ptr<CoordinatorStore> store_;
  AwakeTime time_;
  std::optional<ClusterMap> map_;  // As stored.
  Buffer encoded_map_;
  std::map<uint64_t, PastMap> past_maps_;  // The last few, by version.
  absl::Status store_status_;
  Seconds next_review_{0};
  bool is_cluster_wanted_ = false;
  std::map<uint64_t, std::unique_ptr<Contact>> contacts_;  // By member.
  std::map<uint64_t, Watcher> watchers_;                   // By client.
  std::atomic<bool> has_news_{true};
  std::atomic<bool> is_tick_queued_{false};
  const std::unique_ptr<Executor> executor_;
};

}  // namespace parashard
