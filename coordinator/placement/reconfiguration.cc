#include "coordinator/placement/reconfiguration.h"

#include <algorithm>
#include <ranges>
#include <vector>

namespace parashard {
namespace {

// A server sends, and receives, so many copies at a time.
constexpr int kCopiesPerServer = 1;

using Replicas = std::vector<Incarnation>;

bool Lists(const std::vector<uint64_t>& members, uint64_t member) {
  return std::ranges::count(members, member) > 0;
}

class Reconfigurer {
 public:
  Reconfigurer(ClusterMap& map, const std::map<uint64_t, MemberNews>& news,
               const std::set<uint64_t>& gone)
      : map_(map), news_(news), gone_(gone) {}

  void Run() {
    ResetLostPartitions();
    for (uint32_t id = 0; id < map_.partitions.size(); ++id) {
      const proto::PartitionReportT* report = PrimaryReport(id);
      is_saving_ |= report != nullptr && report->is_saving;
      FailOver(id);
      ReviewLearner(id);
      if (const Placement& placement = map_.partitions[id]; placement.learner_since != 0) {
        ++sending_[placement.primary().member];
        ++receiving_[placement.learner.member];
      }
    }
    // The partitions that lack a replica get the first turns to copy.
    for (const bool lacks_replica : {true, false}) {
      for (uint32_t id = 0; id < map_.partitions.size(); ++id) {
        if ((map_.partitions[id].replicas.size() < map_.replica_count) == lacks_replica)
          Advance(id);
      }
    }
  }

 private:
  const Member& MemberOf(const Incarnation& replica) const {
    return map_.members.at(replica.member);
  }
  bool IsResponsive(uint64_t member) const {
    return news_.contains(member) && news_.at(member).is_responsive;
  }
  bool IsCurrent(const Incarnation& replica) const {
    return !MemberOf(replica).is_down && MemberOf(replica).incarnation.IsSameRun(replica);
  }
  bool HasWholeLog(const Incarnation& replica) const {
    return MemberOf(replica).incarnation.boot == replica.boot;
  }

  // Null unless the member has reported on the partition's present entry.
  const proto::PartitionReportT* ReportOf(uint64_t member, uint32_t id) const {
    const auto news = news_.find(member);
    if (news == news_.end()) return nullptr;
    const auto report = news->second.partitions.find(id);
    const bool is_fresh = report != news->second.partitions.end() &&
                          report->second.version == map_.partitions[id].version;
    return is_fresh ? &report->second : nullptr;
  }
  const proto::PartitionReportT* PrimaryReport(uint32_t id) const {
    const Incarnation& primary = map_.partitions[id].primary();
    return IsCurrent(primary) ? ReportOf(primary.member, id) : nullptr;
  }

  void ClearLearner(Placement& placement) const {
    placement.learner = {};
    placement.learner_since = 0;
    placement.version = map_.version;
  }

  void SetReplicas(Placement& placement, Replicas replicas) const {
    if (replicas == placement.replicas) return;
    if (!replicas.front().IsSameRun(placement.primary())) {
      placement.epoch = map_.version;
      ClearLearner(placement);
    }
    placement.replicas = std::move(replicas);
    placement.version = map_.version;
  }

  bool HasLostReplica(const Incarnation& replica, uint32_t id) const {
    const proto::PartitionReportT* own = ReportOf(replica.member, id);
    return gone_.contains(replica.member) || (own != nullptr && own->is_missing);
  }

  // All that are lost are reset together, once no other is in doubt, so that a cluster which has
  // lost everything is known to be simply empty.
  void ResetLostPartitions() {
    std::vector<Placement*> lost;
    for (uint32_t id = 0; id < map_.partitions.size(); ++id) {
      Placement& placement = map_.partitions[id];
      const auto has_lost_it = [&](const Incarnation& one) { return HasLostReplica(one, id); };
      if (std::ranges::all_of(placement.replicas, has_lost_it)) {
        if (placement.target.empty() || !IsResponsive(placement.target.front())) return;
        lost.push_back(&placement);
      } else if (map_.CountLive(placement) == 0) {
        return;
      }
    }
    for (Placement* placement : lost) {
      *placement = {.version = map_.version,
                    .epoch = map_.version,
                    .replicas = {map_.members.at(placement->target.front()).incarnation},
                    .target = placement->target,
                    .reset_in = map_.version,
                    .needs_load = lost.size() < map_.partitions.size()};
    }
  }

  void FailOver(uint32_t id) {
    Placement& placement = map_.partitions[id];
    const proto::PartitionReportT* report = PrimaryReport(id);
    const auto is_lost = [&](const Incarnation& replica) {
      return HasLostReplica(replica, id) ||
             (report != nullptr && Lists(report->behind, replica.member));
    };
    const auto is_absent = [&](const Incarnation& replica) {
      return MemberOf(replica).is_down ||
             (report != nullptr && Lists(report->silent, replica.member));
    };
    Replicas kept = placement.replicas;
    std::erase_if(kept, is_lost);
    Replicas present = kept;
    std::erase_if(present, [&](const Incarnation& one) {
      return is_absent(one) || !IsResponsive(one.member);
    });
    if (present.empty()) return;

    // While a replica runs on with all its state, those that have stopped join again by a copy.
    const auto carries_on = [&](const Incarnation& one) {
      return IsCurrent(one) && HasWholeLog(one);
    };
    if (std::ranges::any_of(present, carries_on)) {
      std::erase_if(kept,
                    [&](const Incarnation& one) { return is_absent(one) || !IsCurrent(one); });
      if (kept.front() != placement.primary()) {
        std::ranges::stable_partition(
            kept, [&](const Incarnation& one) { return IsResponsive(one.member); });
      }
      return SetReplicas(placement, std::move(kept));
    }

    // Otherwise all have restarted, and their logs are compared. That needs all of them, unless one
    // is known to be whole.
    const auto has_waited = [&](const Incarnation& one) {
      return HasWholeLog(one) && !news_.at(one.member).is_new;
    };
    if (present.size() < kept.size() && std::ranges::none_of(present, has_waited)) return;
    const bool has_restarts =
        !std::ranges::all_of(present, [&](const Incarnation& one) { return IsCurrent(one); });
    for (Incarnation& replica : present) replica.run = MemberOf(replica).incarnation.run;
    SetReplicas(placement, std::move(present));
    if (has_restarts) {
      placement.epoch = map_.version;
      ClearLearner(placement);
    }
  }

  void ReviewLearner(uint32_t id) {
    Placement& placement = map_.partitions[id];
    if (placement.learner_since == 0) return;
    const proto::PartitionReportT* report = PrimaryReport(id);
    const auto progress = report != nullptr ? report->learner : proto::LearnerProgress::Copying;
    const bool is_wanted = IsCurrent(placement.learner) && IsCurrent(placement.primary()) &&
                           Lists(placement.target, placement.learner.member);
    if (is_wanted && progress == proto::LearnerProgress::Copying) return;
    if (is_wanted && progress == proto::LearnerProgress::CaughtUp) {
      placement.replicas.push_back(placement.learner);
    }
    ClearLearner(placement);
  }

  void Advance(uint32_t id) {
    Placement& placement = map_.partitions[id];
    const proto::PartitionReportT* report = PrimaryReport(id);
    const auto is_well = [&](const Incarnation& one) {
      return IsCurrent(one) && IsResponsive(one.member);
    };
    if (report == nullptr || !report->is_serving ||
        !std::ranges::all_of(placement.replicas, is_well))
      return;
    // The primary has aligned the logs, so all are whole.
    for (Incarnation& replica : placement.replicas) replica = MemberOf(replica).incarnation;
    if (placement.learner_since != 0 || placement.target.empty()) return;

    const auto missing = std::ranges::find_if_not(
        placement.target, [&](uint64_t member) { return placement.Has(member); });
    if (missing != placement.target.end()) return StartCopy(placement, *missing);

    Replicas replicas = placement.replicas;
    if (placement.primary().member != placement.target.front()) {
      // A new primary would not have the parts of the save, which would have to start again.
      if (is_saving_) return;
      std::iter_swap(replicas.begin(),
                     std::ranges::find(replicas, placement.target.front(), &Incarnation::member));
    } else {
      for (size_t index = replicas.size(); index-- > 0 && replicas.size() > map_.replica_count;) {
        if (Lists(placement.target, replicas[index].member)) continue;
        replicas.erase(replicas.begin() + static_cast<ptrdiff_t>(index));
      }
    }
    SetReplicas(placement, std::move(replicas));
  }

  void StartCopy(Placement& placement, uint64_t learner) {
    int& sending = sending_[placement.primary().member];
    if (!IsResponsive(learner) || news_.at(learner).is_resting || sending >= kCopiesPerServer ||
        receiving_[learner] >= kCopiesPerServer) {
      return;
    }
    ++sending;
    ++receiving_[learner];
    placement.learner = map_.members.at(learner).incarnation;
    placement.learner_since = placement.version = map_.version;
  }

  ClusterMap& map_;
  const std::map<uint64_t, MemberNews>& news_;
  const std::set<uint64_t>& gone_;
  bool is_saving_ = false;
  // The copies under way, by member.
  std::map<uint64_t, int> sending_;
  std::map<uint64_t, int> receiving_;
};

}  // namespace

void Reconfigure(ClusterMap& map, const std::map<uint64_t, MemberNews>& news,
                 const std::set<uint64_t>& gone) {
  Reconfigurer(map, news, gone).Run();
}

}  // namespace parashard
