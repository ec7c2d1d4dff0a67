#include "coordinator/store.h"

#include <algorithm>
#include <ranges>

#include "common/flat.h"
#include "common/text.h"
#include "communicator/cluster/role.h"

namespace parashard {
namespace {

void ReplyWith(const Responder& responder, const absl::Status& status) {
  responder.Reply(status.ok() ? absl::StatusOr<Message>(Message{}) : status);
}

bool HasPlace(const proto::JoinT& join) {
  return join.trainer_count > 0 && join.trainer_count <= Role::kMaxTrainers &&
         join.rank < (join.is_server ? join.server_count : join.trainer_count);
}

bool IsSound(const proto::KeptJobT& job) {
  if (job.first == nullptr || !HasPlace(*job.first)) return false;
  const Roster roster{*job.first};
  return std::ranges::all_of(job.members, [&](const auto& member) {
    return member->joined != nullptr && HasPlace(*member->joined) &&
           roster.CheckSameJob(*member->joined).ok();
  });
}

}  // namespace

void Store::Restore(const Buffer& kept) {
  const auto job = Unpack<proto::KeptJobT>(kept, "a job");
  if (!job.ok() || !IsSound(*job)) return;
  job_.emplace(Roster{*job->first, presence_.now()}, Barrier(job->first->trainer_count));
  job_->meetings.Restore(*job);
  for (const auto& member : job->members) {
    job_->roster.members[member->client] = {
        .joined = *member->joined, .is_restored = true, .has_left = member->has_left};
  }
}

void Store::Keep() const {
  if (!keep_) return;
  proto::KeptJobT kept;
  if (!job_->outcome) {
    kept.first = std::make_unique<proto::JoinT>(job_->roster.first);
    job_->meetings.Encode(kept);
    for (const auto& [client, member] : job_->roster.members) {
      proto::KeptMemberT& entry =
          *kept.members.emplace_back(std::make_unique<proto::KeptMemberT>());
      entry.client = client;
      entry.joined = std::make_unique<proto::JoinT>(member.joined);
      entry.has_left = member.has_left;
    }
  }
  keep_(Pack(kept));
}

void Store::Handle(Request request) {
  request.responder.Name("job");
  const auto header = Unpack<proto::StoreRequestT>(request.message.header, "a store request");
  if (!header.ok()) return request.responder.Reply(header.status());
  if (const proto::JoinT* join = header->operation.AsJoin()) {
    const auto [entry, is_new] =
        applicants_.try_emplace(request.client, *join, presence_.now(), request.responder);
    entry->second.responder = request.responder;
    if (!is_new)
      request.responder.SayWaiting("waiting to see whether the job before is still alive");
  } else if (const proto::SavingT* saving = header->operation.AsSaving()) {
    NoteSaving(request.client, saving->is_over);
    request.responder.Reply(Message{});
  } else if (job_ && job_->roster.members.contains(request.client)) {
    Serve(job_->roster.members.at(request.client), header->operation, request);
  } else {
    request.responder.Reply(Refused("this process is no member of the running job"));
  }
  Tick();
  // What is not answered by now waits for other processes.
  request.responder.Park();
}

void Store::NoteSaving(uint64_t client, bool is_over) {
  const std::lock_guard lock(savers_mutex_);
  std::erase_if(savers_, [&](uint64_t one) { return one == client || !presence_.IsAlive(one); });
  if (!is_over) savers_.insert(client);
}

bool Store::HasSavers() const {
  const std::lock_guard lock(savers_mutex_);
  return std::ranges::any_of(savers_, [&](uint64_t client) { return presence_.IsAlive(client); });
}

void Store::PublishWaits() {
  if (presence_.now() < next_report_) return;
  next_report_ = presence_.now() + timeouts_.heartbeat();
  Readings readings;
  if (job_ && !job_->outcome) {
    if (const auto missing = job_->roster.MissingTrainers(); !missing.empty()) {
      readings.waits.push_back(
          absl::StrCat("the job: waiting for ", TrainerNames(missing), " to start"));
    }
    if (const auto wait = job_->meetings.DescribeWait()) readings.waits.push_back(*wait);
  }
  metrics_->Publish("job", std::move(readings));
}

void Store::Tick() {
  if (job_) Review();
  PublishWaits();
  for (auto entry = applicants_.begin(); entry != applicants_.end();) {
    const auto& [client, applicant] = *entry;
    // One that has given up meanwhile must not take a place.
    const bool is_there =
        presence_.LastHeard(client) >= presence_.now() - 3 * timeouts_.heartbeat();
    const std::optional<absl::Status> answer =
        is_there ? Admit(client, applicant.join, applicant.since) : std::nullopt;
    if (answer) ReplyWith(applicant.responder, *answer);
    entry = answer || !presence_.IsAlive(client) ? applicants_.erase(entry) : std::next(entry);
  }
}

std::optional<absl::Status> Store::Admit(uint64_t client, const proto::JoinT& join, Seconds since) {
  if (job_ && job_->roster.members.contains(client)) return absl::OkStatus();
  if (!HasPlace(join)) {
    return Invalid(MemberName(join.is_server, join.rank), " has no place among ",
                   DescribeSize(join));
  }
  // A host that belongs to the job ends with it. Any other goes on to serve the next.
  if (job_ && job_->outcome && !job_->roster.has_host() &&
      !(expects_host_ && job_->roster.CheckSameJob(join).ok())) {
    job_.reset();
  }
  if (!job_) StartJob(join);
  if (absl::Status fits = CheckFits(join); !fits.ok()) {
    const Roster& roster = job_->roster;
    if (job_->outcome || (roster.has_host() && !roster.CheckSameJob(join).ok())) return fits;
    // A stray process may have come before the host's own request, but the host's job is the one.
    const bool is_host = join.is_server && join.rank == 0 && !roster.has_host();
    if (!is_host && !roster.SeemsAbandoned(presence_.now(), timeouts_)) {
      return roster.HeardAllTrainersAfter(since) ? std::optional(fits) : std::nullopt;
    }
    StartJob(join);
    if (fits = CheckFits(join); !fits.ok()) return fits;
  }
  job_->roster.members[client] = {.joined = join, .last_heard = presence_.LastHeard(client)};
  Keep();
  return absl::OkStatus();
}

// A server that has been restarted takes the place of its last run.
absl::Status Store::CheckFits(const proto::JoinT& join) {
  Roster& roster = job_->roster;
  PS_RETURN_IF_ERROR(roster.CheckSameJob(join));
  const auto taken = roster.FindPlace(join);
  if (taken == roster.members.end()) return absl::OkStatus();
  const Member& member = taken->second;
  if (join.is_server &&
      (!member.last_heard || (join.lineage != 0 && join.lineage == member.joined.lineage))) {
    roster.members.erase(taken);
    return absl::OkStatus();
  }
  return Refused(member.name(), " has already joined the job.",
                 join.is_server ? "" : " Give each trainer its own PADDLE_TRAINER_ID.");
}

void Store::StartJob(const proto::JoinT& join) {
  Roster roster{join, presence_.now()};
  const absl::Status replaced = absl::AbortedError(
      absl::StrCat("server 0 has begun another run, of the job ", Quoted(join.job), " with ",
                   DescribeSize(join), ", which this process is no part of"));
  if (job_) {
    job_->meetings.Disband(replaced);
    for (auto& [client, member] : job_->roster.members) {
      const bool stays =
          member.joined.is_server ? member.last_heard.has_value() : !member.is_restored;
      if (stays && roster.CheckSameJob(member.joined).ok()) {
        roster.members[client] = std::move(member);
      } else if (member.watcher) {
        member.watcher->Reply(replaced);
      }
    }
  }
  job_.emplace(std::move(roster), Barrier(join.trainer_count));
}

void Store::Serve(Member& member, const proto::StoreOperationUnion& operation,
                  const Request& request) {
  const Responder& responder = request.responder;
  if (const proto::LeaveT* leave = operation.AsLeave()) {
    return Leave(member, leave->failure, responder);
  }
  if (operation.AsWatch() != nullptr) {
    if (job_->outcome) return ReplyWith(responder, *job_->outcome);
    if (const auto missing = job_->roster.MissingTrainers();
        member.watcher && member.is_host() && !missing.empty()) {
      responder.SayWaiting(absl::StrCat("waiting for ", TrainerNames(missing), " to start"));
    }
    member.watcher = responder;
    return;
  }
  if (job_->outcome) {
    return responder.Reply(job_->outcome->ok() ? Refused("the job has ended") : *job_->outcome);
  }
  const proto::MeetT* meet = operation.AsMeet();
  const proto::ReportT* report = operation.AsReport();
  if (member.joined.is_server || request.message.arrays.size() != 1 ||
      (meet == nullptr && report == nullptr)) {
    return responder.Reply(Invalid("a store request is malformed"));
  }
  const Buffer& value = request.message.arrays[0];
  if (report != nullptr) return responder.Reply(Report(member, report->round, value));
  const absl::Status met =
      job_->meetings.Arrive(member.joined.rank, *meet, value, responder, [this] { Keep(); });
  if (!met.ok()) {
    End(absl::AbortedError(met.message()));
    responder.Reply(*job_->outcome);
  }
}

Message Store::Report(Member& member, uint64_t round, const Buffer& values) {
  member.report_round = round;
  member.report = values;
  Frames reports;
  for (const auto& [client, other] : job_->roster.members) {
    if (other.report_round == round && other.report.size() == values.size())
      reports.push_back(other.report);
  }
  return {.arrays = {SumOfDoubles(reports)}};
}

void Store::Leave(Member& member, const std::string& failure, const Responder& responder) {
  member.has_left = true;
  if (!failure.empty() && !job_->outcome) End(absl::AbortedError(failure));
  Keep();
  if (member.is_host()) {
    job_->leaving_host = responder;
  } else {
    responder.Reply(Message{});
  }
}

std::optional<absl::Status> Store::Judge() const {
  if (const auto loss = job_->roster.FindLoss(presence_.now(), timeouts_)) {
    return absl::AbortedError(*loss);
  }
  uint32_t trainers_gone = 0;
  for (const auto& [client, member] : job_->roster.members) {
    if (member.joined.is_server || !member.has_left) continue;
    ++trainers_gone;
    if (const auto label = job_->meetings.open_label()) {
      return absl::AbortedError(
          absl::StrCat(member.name(), " has left the job while others wait for it to ", *label));
    }
  }
  if (trainers_gone == job_->roster.first.trainer_count) return absl::OkStatus();
  return std::nullopt;
}

void Store::Review() {
  Roster& roster = job_->roster;
  for (auto& [client, member] : roster.members) {
    if (const std::optional<Seconds> heard = presence_.LastHeard(client)) member.last_heard = heard;
  }
  if (!job_->outcome) {
    if (const std::optional<absl::Status> outcome = Judge()) End(*outcome);
  }
  if (!job_->leaving_host) return;
  // Those who have not joined yet may be on their way, and should hear the outcome too.
  const bool all_told =
      roster.members.size() == size_t{roster.first.trainer_count} + roster.first.server_count &&
      std::ranges::all_of(roster.members, [&](const auto& entry) {
        return entry.second.has_left || !presence_.IsAlive(entry.first);
      });
  if (all_told) std::exchange(job_->leaving_host, std::nullopt)->Reply(Message{});
}

void Store::End(const absl::Status& outcome) {
  job_->outcome = outcome;
  Keep();
  if (!outcome.ok()) job_->meetings.Disband(outcome);
  for (const auto& [client, member] : job_->roster.members) {
    if (member.watcher) ReplyWith(*member.watcher, outcome);
  }
}

}  // namespace parashard
