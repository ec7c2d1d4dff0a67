#include "coordinator/elastic_rendezvous.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "common/text.h"

namespace parashard {
namespace {

using proto::Elasticity;

auto TrainersOf(const MemberGroup& job) {
  return job.members() | std::views::values |
         std::views::filter([](const GroupMember& member) { return !member.join.is_server; });
}

// Servers do not know it, and one of them may have given the job's spec.
Elasticity ElasticityOf(const MemberGroup& job) {
  auto trainers = TrainersOf(job);
  return trainers.empty() ? Elasticity::None : trainers.front().join.elasticity;
}

const GroupMember* FindTrainer(const MemberGroup& job, uint32_t id) {
  auto trainers = TrainersOf(job);
  const auto found =
      std::ranges::find(trainers, id, [](const auto& one) { return IdOf(one.join); });
  return found != trainers.end() ? &*found : nullptr;
}

bool HasSameSettings(const MemberGroup& job, const proto::JoinT& join) {
  return std::ranges::all_of(
      TrainersOf(job), [&](const GroupMember& one) { return one.join.settings == join.settings; });
}

bool IsHeardSince(const GroupMember& trainer, Seconds since) {
  return !trainer.has_left && trainer.last_heard > since;
}

bool WasMember(const MemberGroup& job, const proto::JoinT& join) {
  return join.run != 0 && join.run == job.spec().run && join.generation == job.spec().generation;
}

// A trainer leaves a group that is not dissolved only when the job is done.
bool IsFinishing(const MemberGroup& job) {
  return !job.dissolved() && std::ranges::any_of(TrainersOf(job), &GroupMember::has_left);
}

size_t FewestNeeded(const MemberGroup& job, const ElasticRendezvous::Trainers& waiting) {
  if (ElasticityOf(job) == Elasticity::Replace) return job.spec().size;
  uint32_t fewest = 1;
  for (const proto::JoinT& join : waiting | std::views::values)
    fewest = std::max(fewest, join.min_size);
  return fewest;
}

}  // namespace

Seconds ElasticRendezvous::SilenceOf(const MemberGroup& job, const GroupMember& trainer) const {
  return context_.liveness.now() - trainer.last_heard.value_or(job.started());
}

bool ElasticRendezvous::IsAlive(const MemberGroup& job, const GroupMember& trainer) const {
  return !trainer.has_left && trainer.last_heard &&
         SilenceOf(job, trainer) < 3 * context_.runtime.timeouts.heartbeat();
}

// The limit is at least five heartbeats, so of trainers that die together, none still seems alive
// when the first is lost.
bool ElasticRendezvous::IsLost(const MemberGroup& job, const GroupMember& trainer) const {
  const Timeouts& timeouts = context_.runtime.timeouts;
  const Seconds limit =
      std::max(std::min(timeouts.failover, timeouts.peer / 2), 5 * timeouts.heartbeat());
  // After the coordinator's own failover, a trainer must first find it.
  return trainer.has_left || SilenceOf(job, trainer) >= (trainer.last_heard ? limit : 1.5 * limit);
}

// A scheduler may start a lost trainer again after the others have finished. As a new job, that one
// would wait for them in vain.
bool ElasticRendezvous::IsLateReplacement(const MemberGroup& job, const proto::JoinT& join) const {
  const auto has_just_finished = [&](const GroupMember& one) {
    return one.join.settings == join.settings &&
           SilenceOf(job, one) < context_.runtime.timeouts.recovery();
  };
  return job.outcome()->ok() && job.spec().generation > 0 &&
         join.elasticity == Elasticity::Resize && !join.job.empty() && join.job == job.spec().job &&
         FindTrainer(job, join.id) == nullptr &&
         std::ranges::any_of(TrainersOf(job), has_just_finished);
}

bool ElasticRendezvous::Takes(const MemberGroup& job, uint64_t client, const proto::JoinT& join,
                              Seconds since) const {
  const proto::JoinT& spec = job.spec();
  if (join.run != 0) return join.run == spec.run;
  if (job.outcome()) return waiting_.contains(client) || IsLateReplacement(job, join);
  if (join.elasticity == Elasticity::None || join.elasticity != ElasticityOf(job) ||
      join.job != spec.job || join.server_count != spec.server_count ||
      (join.elasticity == Elasticity::Replace && join.size != spec.size)) {
    return false;
  }
  const bool has_live_trainer = std::ranges::any_of(TrainersOf(job), [&](const auto& one) {
    return IsAlive(job, one) || IsHeardSince(one, since);
  });
  if (job.dissolved()) return has_live_trainer || has_waiting_ || HasSameSettings(job, join);
  const bool fits_first_generation =
      spec.generation == 0 && join.id < spec.size && FindTrainer(job, join.id) == nullptr;
  return !fits_first_generation && has_live_trainer;
}

std::optional<absl::Status> ElasticRendezvous::Admit(MemberGroup& job, uint64_t client,
                                                     const proto::JoinT& join, Seconds since) {
  if (job.outcome()) return job.outcome()->ok() ? JobIsDone() : *job.outcome();
  // A process that does not fit may be the start of another run, if this one has just died.
  const auto is_heard_since = [&](const GroupMember& one) { return IsHeardSince(one, since); };
  if (!HasSameSettings(job, join)) {
    if (std::ranges::none_of(TrainersOf(job), is_heard_since)) return std::nullopt;
    return Refused(
        "this trainer's settings or files differ from those of the running job. All trainers need "
        "the same job and must see the same files.");
  }
  if (WasMember(job, join)) {
    job.Dissolve(absl::StrCat(NameOf(join), " has asked to regroup"));
  } else if (const GroupMember* holder = FindTrainer(job, join.id);
             holder != nullptr && is_heard_since(*holder)) {
    return Refused(job.Describe(*holder),
                   " has already joined the job. Give each trainer its own PADDLE_TRAINER_ID.");
  }
  waiting_[client] = join;
  return std::nullopt;
}

bool ElasticRendezvous::BeforeLeave(MemberGroup& job, uint64_t client,
                                    const proto::LeaveT& leave) const {
  const GroupMember& leaver = job.members().at(client);
  if (job.outcome() || leaver.join.elasticity == Elasticity::None) return false;
  const auto has_other = [&](auto predicate) {
    return std::ranges::any_of(
        TrainersOf(job), [&](const GroupMember& one) { return &one != &leaver && predicate(one); });
  };
  if (leave.failure.empty()) {
    if (job.dissolved()) job.End(absl::OkStatus());
  } else if (leave.may_rejoin) {
    // The failure may follow from a loss that has not been noticed yet. If not, it will recur.
    for (const GroupMember& one : TrainersOf(job)) {
      if (&one != &leaver && !one.has_left && IsLost(job, one))
        job.Dissolve(job.Describe(one) + " does not answer");
    }
    if (job.dissolved()) return true;
  } else if (leave.is_preempted && leaver.join.elasticity == Elasticity::Resize &&
             (job.dissolved() || has_waiting_ ||
              has_other([&](const auto& one) { return IsAlive(job, one); }))) {
    job.Dissolve(leave.failure);
    job.Depart(client, /*failure=*/"");
    return has_waiting_ || has_other([&](const auto& one) { return !IsLost(job, one); });
  } else {
    job.End(absl::AbortedError(leave.failure));
  }
  return false;
}

void ElasticRendezvous::DissolveIfOneIsLost(MemberGroup& job, const Trainers& waiting) const {
  if (std::ranges::none_of(TrainersOf(job), [&](const auto& one) { return IsAlive(job, one); }) &&
      !IsFinishing(job) && waiting.empty()) {
    return;
  }
  const Timeouts& timeouts = context_.runtime.timeouts;
  for (const auto& [client, trainer] : job.members()) {
    if (trainer.join.is_server || trainer.has_left || !IsLost(job, trainer)) continue;
    if (IsFinishing(job)) return job.Depart(client, /*failure=*/"");
    // A replacement costs the work since the last checkpoint, so a pause is waited out if it can
    // be.
    const Seconds silence = SilenceOf(job, trainer);
    if (trainer.join.elasticity == Elasticity::Replace &&
        silence < timeouts.peer - 2 * timeouts.heartbeat() &&
        std::ranges::count(waiting | std::views::values, IdOf(trainer.join), &proto::JoinT::id) ==
            0) {
      continue;
    }
    const std::string loss =
        absl::StrCat(job.Describe(trainer), " has not answered for ", FormatSeconds(silence));
    context_.runtime.log(absl::StrCat(loss, ", and the job has lost it"));
    return job.Dissolve(loss);
  }
}

ElasticRendezvous::Trainers ElasticRendezvous::Choose(const MemberGroup& job,
                                                      const Trainers& waiting) const {
  std::map<uint32_t, uint64_t> clients;  // By id.
  for (const auto& [client, join] : waiting) {
    const GroupMember* holder = FindTrainer(job, join.id);
    if (WasMember(job, join)) {
      clients[join.id] = client;
    } else if (holder == nullptr || IsLost(job, *holder)) {
      clients.try_emplace(join.id, client);
    }
  }
  Trainers chosen;
  for (const uint64_t client : clients | std::views::values) {
    proto::JoinT join = waiting.at(client);
    join.run = job.spec().run;
    join.generation = job.spec().generation + 1;
    join.has_begun = job.spec().has_begun;
    join.rank = chosen.size();
    join.size = clients.size();
    chosen[client] = std::move(join);
  }
  return chosen;
}

void ElasticRendezvous::EndIfOverdue(MemberGroup& job, const Trainers& waiting) const {
  const Timeouts& timeouts = context_.runtime.timeouts;
  const Dissolution& dissolved = *job.dissolved();
  if (waiting.empty() && std::ranges::all_of(TrainersOf(job), &GroupMember::has_left)) {
    job.End(absl::AbortedError(dissolved.reason));
  } else if (context_.liveness.now() - dissolved.time >= timeouts.recovery()) {
    job.End(absl::AbortedError(
        absl::StrCat(dissolved.reason, ", and no trainer has taken its place within ",
                     FormatSeconds(timeouts.recovery()), " (", timeouts.start_name, ")")));
  }
}

ElasticRendezvous::Trainers ElasticRendezvous::Review(MemberGroup& job) {
  if (job.outcome() || ElasticityOf(job) == Elasticity::None) return {};
  const Trainers waiting = std::exchange(waiting_, {});
  has_waiting_ = !waiting.empty();
  Trainers next = Advance(job, waiting);
  // They must hear of the outcome, and not start a job of their own.
  if (job.outcome()) waiting_ = waiting;
  return next;
}

ElasticRendezvous::Trainers ElasticRendezvous::Advance(MemberGroup& job,
                                                       const Trainers& waiting) const {
  if (!job.dissolved()) DissolveIfOneIsLost(job, waiting);
  Trainers next = Choose(job, waiting);
  job.set_has_newcomers(!next.empty());
  if (!job.dissolved()) {
    return {};
  }
  const auto is_settled = [&](const GroupMember& one) {
    return IsLost(job, one) ||
           std::ranges::count(next | std::views::values, IdOf(one.join), &proto::JoinT::id) > 0;
  };
  if (next.size() >= FewestNeeded(job, next) && std::ranges::all_of(TrainersOf(job), is_settled))
    return next;
  EndIfOverdue(job, waiting);
  return {};
}

std::string ElasticRendezvous::DescribeWait(const MemberGroup& job, uint64_t client) const {
  if (!waiting_.contains(client)) return "";
  if (!job.dissolved()) return "waiting for the running job to pause and take this trainer in";
  if (waiting_.size() >= FewestNeeded(job, waiting_)) return "waiting for the trainers to regroup";
  return absl::StrCat("waiting for a replacement, as ", job.dissolved()->reason);
}

}  // namespace parashard
