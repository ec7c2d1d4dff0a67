#include "communicator/collective/world.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "communicator/collective/host_group.h"

namespace parashard {
namespace {

absl::Status CheckRanks(const std::vector<int64_t>& sorted, size_t world_size) {
  if (sorted.empty()) return Invalid("a group needs at least one rank");
  for (const int64_t rank : {sorted.front(), sorted.back()}) {
    if (rank >= 0 && std::cmp_less(rank, world_size)) continue;
    return Invalid("there is no rank ", rank, ": the ranks go from 0 to ", world_size - 1);
  }
  const auto repeated = std::ranges::adjacent_find(sorted);
  return repeated == sorted.end() ? absl::OkStatus()
                                  : Invalid("rank ", *repeated, " is named twice");
}

}  // namespace

absl::StatusOr<std::unique_ptr<World>> World::Join(const Runtime& runtime,
                                                   const PeerSettings& settings,
                                                   const Interrupt& interrupt,
                                                   const CollectiveTuning& tuning) {
  std::unique_ptr<World> world(new World(runtime, tuning));
  PS_RETURN_IF_ERROR(world->mailboxes_.Join(settings, interrupt));
  std::vector<uint32_t> ranks(*settings.size);
  std::iota(ranks.begin(), ranks.end(), 0);
  world->all_ = std::make_unique<HostGroup>(world->mailboxes_, tuning, 0, std::move(ranks));
  // After this no one needs the master, and each rank has neighbours to say goodbye to.
  PS_RETURN_IF_ERROR(world->all_->Barrier()->Wait(interrupt));
  return world;
}

World::~World() { mailboxes_.Close(); }

absl::StatusOr<Group*> World::NewGroup(std::vector<int64_t> ranks, const Interrupt& interrupt) {
  std::ranges::sort(ranks);
  const absl::Status checked = CheckRanks(ranks, all_->ranks().size());
  const std::lock_guard making(making_group_);
  // A rank whose earlier call was interrupted has fallen behind, so the ranks compare ids.
  const uint32_t id = groups_.size() + 1;
  const TaskPtr agreement =
      all_->Start({.kind = Operation::Kind::kNewGroup,
                   .purpose = absl::StrCat("to make group ", id, " of ranks [",
                                           absl::StrJoin(ranks, ", "), "]"),
                   .mistake = checked});
  PS_RETURN_IF_ERROR(agreement->Wait(interrupt));
  const std::lock_guard lock(mutex_);
  groups_.push_back(std::make_unique<HostGroup>(mailboxes_, tuning_, id,
                                                std::vector<uint32_t>(ranks.begin(), ranks.end())));
  return groups_.back().get();
}

absl::StatusOr<Group*> World::Find(uint32_t id) {
  const std::lock_guard lock(mutex_);
  if (id > groups_.size()) return absl::NotFoundError(absl::StrCat("there is no group ", id));
  return id == 0 ? all_.get() : groups_[id - 1].get();
}

}  // namespace parashard
