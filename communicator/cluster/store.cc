#include "communicator/cluster/store.h"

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

std::string DescribeSize(const proto::JoinT& join) {
  return absl::StrCat(Counted(join.server_count, "server"), " and ",
                      Counted(join.trainer_count, "trainer"));
}

}  // namespace

std::string Store::Member::name() const {
  return absl::StrCat(MemberName(joined.is_server, joined.rank), " (", joined.whereabouts, ")");
}

void Store::Handle(Request request) {
  const auto header = Unpack<proto::StoreRequestT>(request.message.header, "a store request");
  if (!header.ok()) return request.responder.Reply(header.status());
  if (const proto::JoinT* join = header->operation.AsJoin()) {
    return ReplyWith(request.responder, Admit(request.client, *join));
  }
  if (!job_ || !job_->members.contains(request.client)) {
    return request.responder.Reply(Refused("this process is no member of the running job"));
  }
  Serve(job_->members.at(request.client), header->operation, request);
  Review();
}

void Store::Tick() {
  if (job_) Review();
}

absl::Status Store::Admit(uint64_t client, const proto::JoinT& join) {
  if (job_ && job_->members.contains(client)) return absl::OkStatus();
  if (join.trainer_count == 0 || join.trainer_count > Role::kMaxTrainers ||
      join.rank >= (join.is_server ? join.server_count : join.trainer_count)) {
    return Invalid(MemberName(join.is_server, join.rank), " has no place among ",
                   DescribeSize(join));
  }
  // A stray process may have come before the host's own request, but the host's job is the one.
  if (job_ && join.is_server && join.rank == 0 &&
      std::ranges::none_of(job_->members | std::views::values, &Member::is_host) &&
      !CheckFits(join).ok()) {
    End(absl::AbortedError(absl::StrCat("server 0 runs the job ", Quoted(join.job), " of ",
                                        DescribeSize(join), ", which is not this process's")));
  }
  // A host that belongs to the job ends with it. Any other goes on to serve the next.
  if (job_ && job_->outcome &&
      std::ranges::none_of(job_->members | std::views::values, &Member::is_host)) {
    job_.reset();
  }
  if (!job_) job_.emplace(Job{join, presence_.now(), MeetingPoint(join.trainer_count)});
  PS_RETURN_IF_ERROR(CheckFits(join));
  job_->members[client].joined = join;
  return absl::OkStatus();
}

absl::Status Store::CheckFits(const proto::JoinT& join) const {
  const proto::JoinT& first = job_->first;
  const std::string founder = MemberName(first.is_server, first.rank);
  if (join.job != first.job) {
    return Refused("this process has the job id ", Quoted(join.job), ", but server 0 runs the job ",
                   Quoted(first.job), ". Check PADDLE_JOB_ID and the servers' addresses.");
  }
  if (join.trainer_count != first.trainer_count || join.server_count != first.server_count) {
    return Refused("this process expects ", DescribeSize(join), ", but ", founder, " expects ",
                   DescribeSize(first),
                   ". Check PADDLE_PSERVERS_IP_PORT_LIST and PADDLE_TRAINERS_NUM.");
  }
  for (const auto& [client, member] : job_->members) {
    if (member.joined.is_server == join.is_server && member.joined.rank == join.rank) {
      return Refused(member.name(), " has already joined the job.",
                     join.is_server ? "" : " Give each trainer its own PADDLE_TRAINER_ID.");
    }
  }
  return absl::OkStatus();
}

void Store::Serve(Member& member, const proto::StoreOperationUnion& operation,
                  const Request& request) {
  const Responder& responder = request.responder;
  if (const proto::LeaveT* leave = operation.AsLeave()) {
    return Leave(member, leave->failure, responder);
  }
  if (operation.AsWatch() != nullptr) {
    if (job_->outcome) return ReplyWith(responder, *job_->outcome);
    if (const auto missing = MissingTrainers();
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
  const absl::Status met = job_->meetings.Arrive(member.joined.rank, *meet, value, responder);
  if (!met.ok()) {
    End(absl::AbortedError(met.message()));
    responder.Reply(*job_->outcome);
  }
}

Message Store::Report(Member& member, uint64_t round, const Buffer& values) {
  member.report_round = round;
  member.report = values;
  Frames reports;
  for (const auto& [client, other] : job_->members) {
    if (other.report_round == round && other.report.size() == values.size())
      reports.push_back(other.report);
  }
  return {.arrays = {SumOfDoubles(reports)}};
}

void Store::Leave(Member& member, const std::string& failure, const Responder& responder) {
  member.has_left = true;
  if (!failure.empty() && !job_->outcome) End(absl::AbortedError(failure));
  if (member.is_host()) {
    job_->leaving_host = responder;
  } else {
    responder.Reply(Message{});
  }
}

std::optional<absl::Status> Store::Judge() const {
  uint32_t trainers_gone = 0;
  uint32_t trainers_seen = 0;
  for (const auto& [client, member] : job_->members) {
    if (!member.has_left && !presence_.IsAlive(client)) {
      return absl::AbortedError(absl::StrCat(member.name(), " ", SilenceComplaint(timeouts_)));
    }
    if (member.joined.is_server) continue;
    ++trainers_seen;
    if (!member.has_left) continue;
    ++trainers_gone;
    if (const auto label = job_->meetings.open_label()) {
      return absl::AbortedError(
          absl::StrCat(member.name(), " has left the job while others wait for it to ", *label));
    }
  }
  if (trainers_gone == job_->first.trainer_count) return absl::OkStatus();
  if (trainers_seen < job_->first.trainer_count &&
      presence_.now() - job_->started >= timeouts_.start) {
    return absl::AbortedError(
        absl::StrCat(TrainerNames(MissingTrainers()), " ", AbsenceComplaint(timeouts_)));
  }
  return std::nullopt;
}

void Store::Review() {
  if (!job_->outcome) {
    if (const std::optional<absl::Status> outcome = Judge()) End(*outcome);
  }
  if (!job_->leaving_host) return;
  // Those who have not joined yet may be on their way, and should hear the outcome too.
  const bool all_told =
      job_->members.size() == size_t{job_->first.trainer_count} + job_->first.server_count &&
      std::ranges::all_of(job_->members, [&](const auto& entry) {
        return entry.second.has_left || !presence_.IsAlive(entry.first);
      });
  if (all_told) std::exchange(job_->leaving_host, std::nullopt)->Reply(Message{});
}

void Store::End(const absl::Status& outcome) {
  job_->outcome = outcome;
  if (!outcome.ok()) job_->meetings.Disband(outcome);
  for (const auto& [client, member] : job_->members) {
    if (member.watcher) ReplyWith(*member.watcher, outcome);
  }
}

std::vector<uint32_t> Store::MissingTrainers() const {
  std::vector<bool> seen(job_->first.trainer_count);
  for (const auto& [client, member] : job_->members) {
    if (!member.joined.is_server) seen[member.joined.rank] = true;
  }
  std::vector<uint32_t> missing;
  for (uint32_t rank = 0; rank < seen.size(); ++rank) {
    if (!seen[rank]) missing.push_back(rank);
  }
  return missing;
}

}  // namespace parashard
