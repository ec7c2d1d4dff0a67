#include "coordinator/membership.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

namespace parashard {
namespace {

absl::StatusOr<std::vector<double>> SumsIn(const absl::StatusOr<Message>& reply, size_t count) {
  if (!reply.ok()) return reply.status();
  if (reply->arrays.size() != 1 || reply->arrays[0].size() != count * sizeof(double)) {
    return absl::DataLossError("the coordinator sent sums of the wrong length");
  }
  const std::span<double> sums = reply->arrays[0].As<double>();
  return std::vector(sums.begin(), sums.end());
}

}  // namespace

Membership::Membership(const Runtime& runtime, Role role, Cancellation& cancellation,
                       std::shared_ptr<Election> election, ElasticJoin elastic)
    : runtime_(runtime),
      role_(std::move(role)),
      elastic_(elastic),
      cancellation_(cancellation),
      election_(std::move(election)),
      channel_(election_ == nullptr
                   ? Channel(runtime, MemberName(true, 0), role_.servers[0])
                   : Channel(runtime, absl::StrCat("the coordinator (", election_->url(), ")"), {},
                             {.on_loss = OnLoss::kAwaitSuccessor,
                              .locate = [this] { return election_->leader(); }})) {}

CoordinatorClient Membership::coordinator() {
  using enum proto::Service;
  return CoordinatorClient(channel_, election_ != nullptr ? ElectedCoordinator : Coordinator);
}

void Membership::StartJoin(uint64_t lineage, bool is_replaceable) {
  // A cluster's servers come and go.
  const uint32_t server_count = election_ != nullptr ? 0 : role_.servers.size();
  const proto::JoinT join{.job = role_.job_id,
                          .size = role_.trainer_count,
                          .server_count = server_count,
                          .is_server = role_.is_server,
                          .rank = role_.rank,
                          .location = absl::StrCat("pid ", getpid(), " on ", HostName()),
                          .lineage = lineage,
                          .is_replaceable = is_replaceable,
                          .elasticity = elastic_.elasticity,
                          .id = id_,
                          .settings = elastic_.settings,
                          .run = elastic_.run,
                          .generation = elastic_.generation,
                          .min_size = elastic_.min_size};
  const auto on_end = [this](const absl::StatusOr<Message>& outcome) {
    if (!outcome.ok() && !is_leaving_) cancellation_.Cancel(outcome.status());
    ended_.Set(outcome.status());
  };
  coordinator().CallThen(join, [this, on_end](const absl::StatusOr<Message>& reply) {
    has_joined_ = reply.ok();
    if (reply.ok()) coordinator().CallThen(proto::WatchT{}, on_end);
    joined_.Set(reply.ok() ? Unpack<proto::JoinT>(reply->header, "the coordinator's reply")
                           : reply.status());
  });
}

absl::Status Membership::AwaitJoined(const Interrupt& interrupt) {
  return AwaitOrCancel(joined_, interrupt).status();
}

absl::Status Membership::Join(uint64_t lineage) {
  StartJoin(lineage);
  PS_ASSIGN_OR_RETURN(const proto::JoinT joined, AwaitOrCancel(joined_));
  elastic_.run = joined.run;
  elastic_.generation = joined.generation;
  has_begun_ = joined.has_begun;
  role_.rank = joined.rank;
  role_.trainer_count = joined.size;
  return absl::OkStatus();
}

absl::StatusOr<Message> Membership::Arrive(proto::ArriveT arrive, Buffer value) {
  arrive.number = next_barrier_++;
  PS_ASSIGN_OR_RETURN(Message reply, AwaitOrCancel(coordinator().Call(arrive, {std::move(value)})));
  has_newcomers_ = false;
  if (reply.header.size() == 0) return reply;
  PS_ASSIGN_OR_RETURN(const auto news,
                      Unpack<proto::BarrierNewsT>(reply.header, "a barrier's news"));
  has_newcomers_ = news.has_newcomers;
  return reply;
}

absl::StatusOr<std::vector<std::string>> Membership::Gather(const std::string& label,
                                                            std::string_view value) {
  PS_ASSIGN_OR_RETURN(const Message reply, Arrive({.label = label}, Buffer::CopyOf(value)));
  if (reply.arrays.size() != role_.trainer_count) {
    return absl::DataLossError("the coordinator sent the wrong number of values");
  }
  std::vector<std::string> values;
  values.reserve(reply.arrays.size());
  for (const Buffer& array : reply.arrays) values.emplace_back(array.view());
  return values;
}

absl::StatusOr<std::vector<double>> Membership::Sum(const std::string& label,
                                                    std::span<const double> values) {
  return SumsIn(Arrive({.label = label, .sum = true}, Buffer::CopyOf(values)), values.size());
}

absl::Status Membership::Begin() {
  return Arrive({.label = "begin", .begins_job = true}, Buffer()).status();
}

absl::StatusOr<std::vector<double>> Membership::Report(uint64_t round,
                                                       std::span<const double> values) {
  const auto reply = coordinator().Call(proto::ReportT{.round = round}, {Buffer::CopyOf(values)});
  return SumsIn(AwaitOrCancel(reply), values.size());
}

absl::Status Membership::Named(const absl::Status& outcome) const {
  // Aborted marks a failure that the coordinator passed on, which already names its origin.
  return absl::IsAborted(outcome) ? outcome : At(name(), outcome);
}

absl::Status Membership::Send(proto::LeaveT leave, const absl::Status& outcome) {
  is_leaving_ = true;
  if (!has_joined_) return absl::OkStatus();
  // After a failure, a process does not wait long for peers that may be dead.
  const Seconds timeout =
      outcome.ok() ? runtime_.timeouts.peer : std::min(runtime_.timeouts.peer / 10, Seconds(2));
  // The server that runs the coordinator must be the last to go.
  const bool is_host = election_ != nullptr ? election_->term() != nullptr : role_.rank == 0;
  leave.failure = Named(outcome).message();
  leave.waits_for_others = role_.is_server && is_host;
  return coordinator().Call(leave, {}, timeout).Wait().status();
}

absl::Status Membership::Leave(const absl::Status& outcome) {
  Send({}, outcome).IgnoreError();
  return Named(outcome);
}

absl::Status Membership::LeaveOrRegroup(const absl::Status& failure) {
  if (IsRegrouping(failure)) return failure;
  const absl::Status answer = Send({.may_rejoin = true}, failure);
  // A trainer that was taken for dead finds that it is no member of the next generation.
  return IsRegrouping(answer) || absl::IsFailedPrecondition(answer) ? Regrouping() : Named(failure);
}

absl::Status Membership::LeavePreempted(const absl::Status& reason, bool& job_goes_on) {
  job_goes_on = IsRegrouping(Send({.is_preempted = true}, reason));
  return Named(reason);
}

}  // namespace parashard
