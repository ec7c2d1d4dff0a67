#include "coordinator/placement/balance.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <tuple>

namespace parashard {
namespace {

using Target = std::vector<uint64_t>;

bool Contains(const Target& target, uint64_t member) {
  return std::ranges::count(target, member) > 0;
}

class Balancer {
 public:
  explicit Balancer(ClusterMap& map) : map_(map) {
    for (const auto& [id, member] : map.members) {
      if (!member.is_down && !member.is_draining) eligible_.push_back(id);
    }
  }

  void Run() {
    for (Placement& placement : map_.partitions) {
      std::erase_if(placement.target, [&](uint64_t id) { return !Contains(eligible_, id); });
      Count(placement.target, 1);
    }
    if (eligible_.empty()) return;
    for (Placement& placement : map_.partitions) Fill(placement);
    while (MovePrimary()) {
    }
    while (MoveBackup()) {
    }
  }

 private:
  void Count(const Target& target, int change) {
    if (!target.empty()) primaries_[target.front()] += change;
    for (const uint64_t member : target) replicas_[member] += change;
  }

  void Set(Placement& placement, Target target) {
    Count(placement.target, -1);
    placement.target = std::move(target);
    Count(placement.target, 1);
  }

  bool ShareMachine(uint64_t one, uint64_t other) const {
    return map_.members.at(one).machine == map_.members.at(other).machine;
  }

  // How many members of `target` but `except` are on the machine of `member`.
  size_t Neighbours(const Target& target, uint64_t member, uint64_t except = 0) const {
    return std::ranges::count_if(
        target, [&](uint64_t other) { return other != except && ShareMachine(member, other); });
  }

  // Also replaces a backup that shares a machine with another replica, if it need not.
  void Fill(Placement& placement) {
    Target target = placement.target;
    for (size_t index = target.size(); index-- > 1;) {
      const uint64_t backup = target[index];
      const size_t neighbours = Neighbours(target, backup, backup);
      const auto is_better = [&](uint64_t other) {
        return !Contains(target, other) && Neighbours(target, other, backup) < neighbours;
      };
      if (neighbours > 0 && std::ranges::any_of(eligible_, is_better)) std::erase(target, backup);
    }
    while (target.size() < std::min<size_t>(map_.replica_count, eligible_.size())) {
      target.push_back(std::ranges::min(eligible_, {}, [&](uint64_t member) {
        return std::tuple(Contains(target, member), Neighbours(target, member),
                          !placement.Has(member), replicas_[member]);
      }));
    }
    Set(placement, std::move(target));
  }

  bool MovePrimary() {
    const auto [to, from] =
        std::ranges::minmax(eligible_, {}, [&](uint64_t member) { return primaries_[member]; });
    if (primaries_[from] - primaries_[to] <= 1) return false;
    // A backup takes over with no copy.
    const auto cost = [&](const Placement& one) {
      const size_t id = &one - map_.partitions.data();
      const auto leads = [&](size_t other) {
        return other < map_.partitions.size() && map_.partitions[other].target.front() == to;
      };
      return std::tuple(one.target.front() != from, !Contains(one.target, to),
                        !leads(id - 1) && !leads(id + 1));
    };
    Placement& placement = *std::ranges::min_element(map_.partitions, {}, cost);
    Target target = placement.target;
    auto leaver = std::ranges::find(target, to);
    if (leaver == target.end()) {
      leaver = std::ranges::find_if(target, [&](uint64_t one) { return ShareMachine(one, to); });
    }
    target.erase(leaver == target.end() ? target.begin() : leaver);
    target.insert(target.begin(), to);
    Set(placement, std::move(target));
    return true;
  }

  bool MoveBackup() {
    Target by_load = eligible_;
    std::ranges::stable_sort(by_load, {}, [&](uint64_t member) { return replicas_[member]; });
    for (const uint64_t to : by_load) {
      for (const uint64_t from : by_load | std::views::reverse) {
        if (replicas_[from] - replicas_[to] <= 1) break;
        if (MoveBackup(from, to)) return true;
      }
    }
    return false;
  }

  bool MoveBackup(uint64_t from, uint64_t to) {
    for (Placement& placement : map_.partitions) {
      Target target = placement.target;
      if (target.front() == from || !Contains(target, from) || Contains(target, to) ||
          Neighbours(target, to, from) > Neighbours(target, from, from)) {
        continue;
      }
      std::ranges::replace(target, from, to);
      Set(placement, std::move(target));
      return true;
    }
    return false;
  }

  ClusterMap& map_;
  Target eligible_;
  // What the targets give each member.
  std::map<uint64_t, int> primaries_;
  std::map<uint64_t, int> replicas_;
};

// The founder at `first`, and then those that follow it in a ring, other machines before its own.
Target FirstTarget(const ClusterMap& map, const std::vector<uint64_t>& founders, size_t first) {
  Target ring = founders;
  std::ranges::rotate(ring, ring.begin() + static_cast<ptrdiff_t>(first));
  Target target;
  while (target.size() < std::min<size_t>(map.replica_count, founders.size())) {
    target.push_back(std::ranges::min(ring, {}, [&](uint64_t member) {
      const auto machine = [&](uint64_t one) { return map.members.at(one).machine; };
      return std::pair(Contains(target, member),
                       std::ranges::count(target, machine(member), machine));
    }));
  }
  return target;
}

}  // namespace

void CreatePartitions(ClusterMap& map, const std::vector<uint64_t>& founders, bool has_tables) {
  const size_t ranges = std::min<size_t>(founders.size(), ClusterMap::kMaxRanges);
  for (size_t range = 0; range < ranges; ++range) {
    map.partitions.resize(map.partitions.size() + kMaxPartitions,
                          {.version = map.version,
                           .epoch = map.version,
                           .target = FirstTarget(map, founders, range)});
  }
  Balance(map);
  for (size_t id = 0; id < map.partitions.size(); ++id) {
    Placement& placement = map.partitions[id];
    for (const uint64_t member :
         has_tables ? Target{founders[id / kMaxPartitions]} : placement.target) {
      placement.replicas.push_back(map.members.at(member).incarnation);
    }
  }
}

void Balance(ClusterMap& map) { Balancer(map).Run(); }

}  // namespace parashard
