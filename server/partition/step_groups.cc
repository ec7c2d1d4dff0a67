#include "server/partition/step_groups.h"

#include <algorithm>
#include <limits>
#include <ranges>

#include "common/flat.h"
#include "communicator/cluster/role.h"
#include "server/partition/stored_status.h"

namespace parashard {
namespace {

std::string WaitingFor(const std::vector<uint32_t>& ranks, uint64_t step) {
  return absl::StrCat("waiting for ", TrainerNames(ranks), " to finish step ", step);
}

absl::Status Superseded() {
  return absl::UnavailableError("other trainers have taken over from this one");
}

}  // namespace

std::vector<uint32_t> StepGroups::Group::Behind(uint64_t steps) const {
  std::vector<uint32_t> behind;
  for (uint32_t rank = 0; rank < trainers.size(); ++rank) {
    const Trainer& trainer = trainers[rank];
    if (!trainer.has_ended && trainer.steps + (trainer.held ? 1 : 0) < steps)
      behind.push_back(rank);
  }
  return behind;
}

uint64_t StepGroups::Group::StepsAppliedByAll() const {
  uint64_t steps = std::numeric_limits<uint64_t>::max();
  for (const Trainer& trainer : trainers) {
    if (!trainer.has_ended) steps = std::min(steps, trainer.steps);
  }
  return steps;
}

absl::Status StepGroups::Begin(uint64_t client, const proto::BeginStepsT& begin,
                               CachedReply& reply) {
  if (begin.group == 0 || begin.rank >= begin.trainer_count ||
      begin.trainer_count > Role::kMaxTrainers) {
    return Invalid("a trainer cannot have rank ", begin.rank, " of ", begin.trainer_count,
                   " in group ", begin.group);
  }
  if (begin.first_step && begin.generation < generation_) return Superseded();
  Group& group = groups_[begin.group];
  if (group.trainers.empty()) {
    group.first_step = begin.first_step;
    group.sync = begin.sync;
    group.trainers.resize(begin.trainer_count);
  }
  PS_RETURN_IF_ERROR(group.failure);
  if (group.sync != begin.sync || group.trainers.size() != begin.trainer_count) {
    Fail(group, Refused("the trainers disagree on their number, or on whether to train in sync"));
  } else if (group.trainers[begin.rank].client != 0 || group.ranks.contains(client)) {
    Fail(group, Refused(MemberName(false, begin.rank), " began its steps twice"));
  } else {
    group.trainers[begin.rank].client = client;
    group.ranks[client] = begin.rank;
  }
  reply.SendWhenDurable(group.failure.ok() ? absl::StatusOr<Message>(Message{}) : group.failure);
  return absl::OkStatus();
}

absl::StatusOr<StepGroups::Group*> StepGroups::Find(uint64_t client, uint64_t group) {
  const auto found = groups_.find(group);
  if (found == groups_.end() || !found->second.ranks.contains(client) ||
      found->second.trainers[found->second.ranks.at(client)].has_ended) {
    return Refused("this trainer has not begun the steps of this group, or has ended them");
  }
  PS_RETURN_IF_ERROR(found->second.failure);
  return &found->second;
}

absl::Status StepGroups::End(uint64_t client, uint64_t group_id) {
  PS_ASSIGN_OR_RETURN(Group * group, Find(client, group_id));
  Trainer& trainer = group->trainers[group->ranks.at(client)];
  if (trainer.held) return Refused("a trainer cannot end while its step is unanswered");
  trainer.has_ended = true;
  Advance(*group);
  if (std::ranges::all_of(group->trainers, &Trainer::has_ended)) groups_.erase(group_id);
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> StepGroups::Fence(uint64_t generation) {
  if (generation <= generation_) return Superseded();
  generation_ = generation;
  for (auto& [id, group] : groups_) {
    if (group.first_step) Fail(group, Superseded());
  }
  return next_step_;
}

absl::Status StepGroups::AddPush(uint64_t client, uint64_t group_id, uint64_t steps,
                                 PendingPush pending) {
  PS_ASSIGN_OR_RETURN(Group * group, Find(client, group_id));
  Trainer& trainer = group->trainers[group->ranks.at(client)];
  if (group->sync) {
    if (trainer.held || steps != 1) return Refused("a sync trainer sends one step at a time");
    trainer.held = std::move(pending);
  } else {
    trainer.steps += steps;
    apply_({std::move(pending)});
  }
  Advance(*group);
  return absl::OkStatus();
}

void StepGroups::ApplyHeldStep(Group& group) {
  std::vector<PendingPush> step;
  uint64_t number = 0;
  for (Trainer& trainer : group.trainers) {
    if (!trainer.held) continue;
    step.push_back(*std::exchange(trainer.held, std::nullopt));
    number = group.first_step.value_or(0) + trainer.steps++;
  }
  if (step.empty()) return;
  if (group.first_step && number < next_step_) {
    for (const PendingPush& push : step) push.change.reply->SendWhenDurable(Message{});
    return;
  }
  if (group.first_step) next_step_ = number + 1;
  apply_(std::move(step));
}

void StepGroups::Advance(Group& group) {
  const auto is_ready = [](const Trainer& trainer) { return trainer.has_ended || trainer.held; };
  if (group.sync && std::ranges::all_of(group.trainers, is_ready)) ApplyHeldStep(group);
  const uint64_t applied = group.StepsAppliedByAll();
  std::erase_if(group.pulls, [&](const auto& entry) {
    const HeldPull& pull = entry.second;
    if (pull.min_steps > applied) return false;
    pull.release(absl::OkStatus(), pull.responder);
    return true;
  });
}

void StepGroups::AwaitSteps(uint64_t client, uint64_t group_id, uint64_t min_steps,
                            const PartitionResponder& responder, ReleasePull release) {
  const absl::StatusOr<Group*> found = Find(client, group_id);
  if (!found.ok() || (*found)->StepsAppliedByAll() >= min_steps) {
    return release(found.status(), responder);
  }
  Group& group = **found;
  responder.ReleaseCredit();
  const HeldPull pull{min_steps, responder, std::move(release)};
  const bool is_new = group.pulls.insert_or_assign({client, responder.call()}, pull).second;
  // A sync trainer hears of the wait through its push, and one that is behind itself need not.
  const std::vector<uint32_t> behind =
      is_new || group.sync ? std::vector<uint32_t>() : group.Behind(min_steps);
  if (!behind.empty() && std::ranges::count(behind, group.ranks.at(client)) == 0) {
    responder.ReportWaiting(WaitingFor(behind, min_steps));
  }
}

std::pair<const StepGroups::Group*, const StepGroups::Trainer*> StepGroups::FindHolder(
    uint64_t client) const {
  for (const auto& [id, group] : groups_) {
    if (!group.ranks.contains(client)) continue;
    const Trainer& trainer = group.trainers[group.ranks.at(client)];
    if (trainer.held) return {&group, &trainer};
  }
  return {};
}

std::optional<std::string> StepGroups::DescribeWait(uint64_t client) const {
  const auto [group, trainer] = FindHolder(client);
  if (group == nullptr) return std::nullopt;
  return WaitingFor(group->Behind(trainer->steps + 1), trainer->steps + 1);
}

std::vector<std::string> StepGroups::DescribeWaits() const {
  std::vector<std::string> waits;
  for (const auto& [id, group] : groups_) {
    std::map<uint32_t, uint64_t> awaited;  // The earliest step, by rank.
    const auto await = [&](uint32_t rank, uint64_t step) {
      uint64_t& earliest = awaited.try_emplace(rank, step).first->second;
      earliest = std::min(earliest, step);
    };
    for (uint32_t rank = 0; rank < group.trainers.size(); ++rank) {
      if (group.trainers[rank].held) await(rank, group.trainers[rank].steps + 1);
    }
    for (const auto& [key, pull] : group.pulls) {
      // Rows that a trainer has asked for ahead of its own step are not yet what it waits for.
      const uint32_t rank = group.ranks.at(key.first);
      if (group.trainers[rank].steps >= pull.min_steps) await(rank, pull.min_steps);
    }
    std::map<uint64_t, std::vector<uint32_t>> waiters;  // By step.
    for (const auto& [rank, step] : awaited) waiters[step].push_back(rank);
    for (const auto& [step, ranks] : waiters) {
      waits.push_back(
          absl::StrCat(TrainerNames(ranks), ": ", WaitingFor(group.Behind(step), step)));
    }
  }
  return waits;
}

uint64_t StepGroups::LargestLead() const {
  uint64_t lead = 0;
  for (const auto& [id, group] : groups_) {
    const uint64_t slowest = group.StepsAppliedByAll();
    for (const Trainer& trainer : group.trainers) {
      if (!trainer.has_ended && group.failure.ok()) lead = std::max(lead, trainer.steps - slowest);
    }
  }
  return lead;
}

std::vector<uint64_t> StepGroups::ActiveClients() const {
  std::vector<uint64_t> clients;
  for (const auto& [id, group] : groups_) {
    for (const auto& [client, rank] : group.ranks) {
      if (group.failure.ok() && !group.trainers[rank].has_ended) clients.push_back(client);
    }
  }
  return clients;
}

void StepGroups::DropClients(const std::vector<uint64_t>& clients, const std::string& reason) {
  for (auto& [id, group] : groups_) {
    for (const uint64_t client : clients) {
      const auto rank = group.ranks.find(client);
      if (rank == group.ranks.end() || group.trainers[rank->second].has_ended) continue;
      Fail(group,
           absl::UnavailableError(absl::StrCat(MemberName(false, rank->second), " ", reason)));
    }
  }
}

void StepGroups::Recheck(const std::function<absl::Status(const PushWork&)>& check) {
  for (auto& [id, group] : groups_) {
    absl::Status failure;
    for (const Trainer& trainer : group.trainers) {
      if (trainer.held) failure.Update(check(trainer.held->work));
    }
    if (!failure.ok()) Fail(group, failure);
  }
}

std::vector<uint64_t> StepGroups::FindAbandoned(
    const std::function<bool(uint64_t client)>& is_dead) const {
  std::vector<uint64_t> abandoned;
  for (const auto& [id, group] : groups_) {
    if (!group.failure.ok() && std::ranges::all_of(group.ranks | std::views::keys, is_dead)) {
      abandoned.push_back(id);
    }
  }
  return abandoned;
}

void StepGroups::FailAll(const absl::Status& reason) {
  for (auto& [id, group] : groups_) Fail(group, reason);
  groups_.clear();
}

void StepGroups::Encode(proto::SnapshotT& snapshot) const {
  snapshot.generation = generation_;
  snapshot.next_step = next_step_;
  for (const auto& [id, group] : groups_) {
    auto& stored = *snapshot.groups.emplace_back(std::make_unique<proto::StoredGroupT>());
    stored.id = id;
    stored.sync = group.sync;
    stored.first_step = group.first_step;
    stored.failure = EncodeStatus(group.failure);
    for (const Trainer& trainer : group.trainers) {
      auto& saved = *stored.trainers.emplace_back(std::make_unique<proto::StoredTrainerT>());
      saved.client = trainer.client;
      saved.steps = trainer.steps;
      saved.has_ended = trainer.has_ended;
      if (!trainer.held) continue;
      const Change& change = trainer.held->change;
      Frames frames = change.request->StoredArrays(trainer.held->work.parts);
      frames.insert(frames.begin(), Pack(*change.request->StoredHeader(change.sequence)));
      for (const Buffer& frame : frames) {
        saved.held.push_back(std::make_unique<proto::StoredFrameT>(
            proto::StoredFrameT{.bytes = {frame.view().begin(), frame.view().end()}}));
      }
    }
  }
}

void StepGroups::Restore(const proto::SnapshotT& snapshot) {
  generation_ = snapshot.generation;
  next_step_ = snapshot.next_step;
  for (const auto& stored : snapshot.groups) {
    Group& group = groups_[stored->id];
    group.sync = stored->sync;
    group.first_step = stored->first_step;
    group.failure = DecodeStatus(stored->failure);
    for (const auto& trainer : stored->trainers) {
      if (trainer->client != 0) group.ranks[trainer->client] = group.trainers.size();
      group.trainers.push_back({trainer->client, trainer->steps, trainer->has_ended});
    }
  }
}

void StepGroups::Fail(Group& group, const absl::Status& failure) {
  group.failure.Update(failure);
  for (Trainer& trainer : group.trainers) {
    if (trainer.held)
      std::exchange(trainer.held, std::nullopt)->change.reply->SendWhenDurable(group.failure);
  }
  for (const auto& [key, pull] : std::exchange(group.pulls, {})) {
    pull.release(group.failure, pull.responder);
  }
}

}  // namespace parashard
