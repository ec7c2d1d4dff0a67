#include "coordinator/job_policy.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "common/flat.h"
#include "common/random.h"
#include "common/text.h"
#include "communicator/cluster/role.h"

namespace parashard {
namespace {

// "2 servers and 1 trainer".
std::string DescribeSize(const proto::JoinT& join) {
  return absl::StrCat(Counted(join.server_count, "server"), " and ", Counted(join.size, "trainer"));
}

GroupOptions JobOptions() { return {.failure_code = absl::StatusCode::kAborted}; }

bool IsInRange(const proto::JoinT& join) {
  return join.size > 0 && join.size <= Role::kMaxTrainers &&
         (join.is_replaceable || join.rank < (join.is_server ? join.server_count : join.size));
}

absl::Status CheckSameJob(const proto::JoinT& spec, const proto::JoinT& join) {
  if (join.job != spec.job) {
    return Refused("this process has the job id ", Quoted(join.job),
                   ", but the servers are in use by the job ", Quoted(spec.job),
                   ". If that is not another job, check PADDLE_JOB_ID.");
  }
  // A process that starts knows only the first generation's size.
  if ((spec.generation == 0 && join.size != spec.size) || join.server_count != spec.server_count) {
    return Refused("this process expects ", DescribeSize(join), ", but ", NameOf(spec), " expects ",
                   DescribeSize(spec),
                   ". Check PADDLE_PSERVERS_IP_PORT_LIST and PADDLE_TRAINERS_NUM.");
  }
  return absl::OkStatus();
}

bool IsValid(const proto::JobStateT& state) {
  return state.spec != nullptr && IsInRange(*state.spec) &&
         std::ranges::all_of(state.members, [&](const auto& member) {
           return member->join != nullptr && IsInRange(*member->join) &&
                  CheckSameJob(*state.spec, *member->join).ok();
         });
}

}  // namespace

void JobPolicy::Restore(const Buffer& bytes) {
  const auto state = Unpack<proto::JobStateT>(bytes, "a job");
  if (!state.ok() || !IsValid(*state)) return;
  groups_.try_emplace(0, context_, *state->spec, JobOptions());
  job().Restore(*state);
}

absl::Status JobPolicy::Commit() {
  return options_.write_state ? options_.write_state(Pack(job().Encode())) : absl::OkStatus();
}

void JobPolicy::AfterReview() {
  const Seconds now = context_.liveness.now();
  if (groups_.empty()) return;
  if (const auto trainers = rendezvous_.Review(job()); !trainers.empty()) StartGeneration(trainers);
  if (now < next_metrics_) return;
  next_metrics_ = now + context_.runtime.timeouts.heartbeat();
  context_.runtime.metrics->Publish("job", {.waits = job().DescribeWaits()});
}

std::optional<absl::Status> JobPolicy::Admit(uint64_t client, const proto::JoinT& join,
                                             Seconds since) {
  if (!IsInRange(join)) return Invalid(NameOf(join), " has no place among ", DescribeSize(join));
  if (!groups_.empty() && rendezvous_.Takes(job(), client, join, since))
    return rendezvous_.Admit(job(), client, join, since);
  if (join.run != 0) return Refused("the job that this trainer was part of is over");
  // A server that is a member ends with its job. Any other goes on to serve the next.
  if (!groups_.empty() && job().outcome() && !HasHost() &&
      !(options_.expects_host && CheckSameJob(job().spec(), join).ok())) {
    groups_.clear();
  }
  if (groups_.empty()) StartJob(join);
  if (absl::Status claimed = ClaimRank(join); !claimed.ok()) {
    if (job().outcome() || (HasHost() && !CheckSameJob(job().spec(), join).ok())) return claimed;
    // A stray process may have joined before the host, but the host's job takes precedence.
    const bool is_host = join.is_server && join.rank == 0 && !join.is_replaceable && !HasHost();
    // A live trainer takes up to a second to reconnect. A restored one that then misses several
    // heartbeats probably belongs to a run that died together with this server.
    const Seconds age = context_.liveness.now() - job().started();
    const bool is_abandoned = age >= Seconds(1) + 2 * context_.runtime.timeouts.heartbeat() &&
                              HasTrainerUnheardSince(Seconds::min());
    if (!is_host && !is_abandoned && !IsRunAgainBy(join)) {
      return HasTrainerUnheardSince(since) ? std::nullopt : std::optional(claimed);
    }
    StartJob(join);
    PS_RETURN_IF_ERROR(ClaimRank(join));
  }
  proto::JoinT member = join;
  member.run = job().spec().run;
  job().Add(client, std::move(member));
  return absl::OkStatus();
}

std::string JobPolicy::DescribeWait(uint64_t client) const {
  const std::string wait = groups_.empty() ? "" : rendezvous_.DescribeWait(groups_.at(0), client);
  return wait.empty() ? GroupPolicy::DescribeWait(client) : wait;
}

void JobPolicy::Leave(MemberGroup& group, uint64_t client, const proto::LeaveT& leave,
                      const Responder& responder) {
  if (rendezvous_.BeforeLeave(group, client, leave)) return context_.Reply(responder, Regrouping());
  group.Leave(client, leave, responder);
}

// Fails unless `join` fits the job and its rank is free. A restarted server replaces its last run.
absl::Status JobPolicy::ClaimRank(const proto::JoinT& join) {
  PS_RETURN_IF_ERROR(CheckSameJob(job().spec(), join));
  if (!join.is_server && job().spec().generation > 0)
    return Refused("the running job has all its trainers, and cannot take this one in");
  const auto holder = std::ranges::find_if(job().members(), [&](const auto& entry) {
    return entry.second.join.is_server == join.is_server && entry.second.join.rank == join.rank;
  });
  if (holder == job().members().end() || (join.is_replaceable && join.server_count == 0))
    return absl::OkStatus();
  const GroupMember& member = holder->second;
  if (join.is_server && (!member.last_heard || join.is_replaceable ||
                         (join.lineage != 0 && join.lineage == member.join.lineage))) {
    job().members().erase(holder);
    return absl::OkStatus();
  }
  return Refused(job().Describe(member), " has already joined the job.",
                 join.is_server ? "" : " Give each trainer its own PADDLE_TRAINER_ID.");
}

void JobPolicy::StartJob(const proto::JoinT& join) {
  const bool is_rerun = !groups_.empty() && IsRunAgainBy(join);
  const auto replaced = groups_.extract(0);
  const auto stays = [&](const GroupMember& member) {
    return (member.join.is_server ? member.last_heard.has_value()
                                  : !member.is_restored && !is_rerun) &&
           CheckSameJob(join, member.join).ok();
  };
  proto::JoinT spec = join;
  spec.run = UniqueId();
  if (replaced) {
    // A trainer that stays has already been told the run's id.
    for (const GroupMember& member : replaced.mapped().members() | std::views::values) {
      if (!member.join.is_server && stays(member)) spec.run = member.join.run;
    }
  }
  groups_.try_emplace(0, context_, std::move(spec), JobOptions());
  reports_.clear();
  if (!replaced) return;
  MemberGroup& old = replaced.mapped();
  for (auto next = old.members().begin(); next != old.members().end();) {
    const auto& [client, member] = *next++;
    if (stays(member)) job().members().insert(old.members().extract(client));
  }
  old.End(absl::AbortedError(absl::StrCat("the servers have begun another run, of the job ",
                                          Quoted(join.job), " with ", DescribeSize(join),
                                          ", which this process is no part of")));
}

void JobPolicy::StartGeneration(const ElasticRendezvous::Trainers& trainers) {
  const auto old = groups_.extract(0);
  groups_.try_emplace(0, context_, trainers.begin()->second, JobOptions());
  reports_.clear();
  for (const auto& [client, member] : old.mapped().members()) {
    if (member.join.is_server) job().members().emplace(client, member);
  }
  for (const auto& [client, join] : trainers) job().Add(client, join);
}

// Whether server 0 has joined since it was last started.
bool JobPolicy::HasHost() {
  return std::ranges::any_of(job().members() | std::views::values, [](const GroupMember& member) {
    return member.is_host() && !member.is_restored;
  });
}

// Waiting for the peer time-out would stall every restart of a job's trainers. If they were only
// frozen, all of them at once, they are refused when they thaw.
bool JobPolicy::IsRunAgainBy(const proto::JoinT& join) {
  const Seconds long_ago = context_.liveness.now() - context_.runtime.timeouts.failover;
  return !join.is_server && join.job == job().spec().job && !options_.expects_host &&
         std::ranges::all_of(job().members() | std::views::values, [&](const GroupMember& member) {
           return !member.join.is_server &&
                  (member.has_left || (member.last_heard && member.last_heard <= long_ago));
         });
}

bool JobPolicy::HasTrainerUnheardSince(Seconds time) {
  return std::ranges::any_of(job().members() | std::views::values, [&](const GroupMember& member) {
    return !member.join.is_server && !member.has_left && member.last_heard <= time;
  });
}

absl::StatusOr<Message> JobPolicy::Answer(const proto::CoordinatorOperationUnion& operation,
                                          const Request& request) {
  if (const proto::SavingT* saving = operation.AsSaving()) {
    const std::lock_guard lock(savers_mutex_);
    std::erase_if(savers_, [&](uint64_t client) {
      return client == request.client || !context_.liveness.IsAlive(client);
    });
    if (!saving->is_over) savers_.insert(request.client);
    return Message();
  }
  PS_RETURN_IF_ERROR(job().outcome().value_or(absl::OkStatus()));
  const proto::ReportT* report = operation.AsReport();
  if (report == nullptr || request.message.arrays.size() != 1) {
    return Invalid("a coordinator request is malformed");
  }
  const Buffer& values = request.message.arrays[0];
  reports_[request.client] = {report->round, values};
  Frames latest;
  for (const Report& other : reports_ | std::views::values) {
    if (other.round == report->round && other.values.size() == values.size()) {
      latest.push_back(other.values);
    }
  }
  return Message{.arrays = {SumOfDoubles(latest)}};
}

bool JobPolicy::HasSavers() const {
  const std::lock_guard lock(savers_mutex_);
  return std::ranges::any_of(savers_,
                             [&](uint64_t client) { return context_.liveness.IsAlive(client); });
}

}  // namespace parashard
