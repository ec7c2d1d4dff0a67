#include "coordinator/membership.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

namespace parashard {
namespace {

absl::StatusOr<std::vector<double>> SumsIn(const absl::StatusOr<Message>& reply, size_t count) {
  if (!reply.ok()) return reply.status();
  if (reply->arrays.size() != 1 || reply->arrays[0].size() != count * sizeof(double)) {
    return absl::DataLossError("server 0 sent sums of the wrong length");
  }
  const std::span<double> sums = reply->arrays[0].As<double>();
  return std::vector(sums.begin(), sums.end());
}

}  // namespace

Membership::Membership(const Runtime& runtime, Role role, Cancellation& cancellation,
                       std::shared_ptr<Election> election)
    : runtime_(runtime),
      role_(std::move(role)),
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
                          .is_replaceable = is_replaceable};
  const auto on_end = [this](const absl::StatusOr<Message>& outcome) {
    if (!outcome.ok() && !is_leaving_) cancellation_.Cancel(outcome.status());
    ended_.Set(outcome.status());
  };
  coordinator().CallThen(join, [this, on_end](const absl::StatusOr<Message>& reply) {
    has_joined_ = reply.ok();
    if (reply.ok()) coordinator().CallThen(proto::WatchT{}, on_end);
    joined_.Set(reply.status());
  });
}

absl::StatusOr<Message> Membership::Arrive(const std::string& label, bool sum, Buffer value) {
  return AwaitOrCancel(coordinator().Call(
      proto::ArriveT{.number = next_barrier_++, .label = label, .sum = sum}, {std::move(value)}));
}

absl::StatusOr<std::vector<std::string>> Membership::Gather(const std::string& label,
                                                            std::string_view value) {
  PS_ASSIGN_OR_RETURN(const Message reply, Arrive(label, /*sum=*/false, Buffer::CopyOf(value)));
  if (reply.arrays.size() != role_.trainer_count) {
    return absl::DataLossError("server 0 sent the wrong number of values");
  }
  std::vector<std::string> values;
  values.reserve(reply.arrays.size());
  for (const Buffer& array : reply.arrays) values.emplace_back(array.view());
  return values;
}

absl::StatusOr<std::vector<double>> Membership::Sum(const std::string& label,
                                                    std::span<const double> values) {
  return SumsIn(Arrive(label, /*sum=*/true, Buffer::CopyOf(values)), values.size());
}

absl::StatusOr<std::vector<double>> Membership::Report(uint64_t round,
                                                       std::span<const double> values) {
  const auto reply = coordinator().Call(proto::ReportT{.round = round}, {Buffer::CopyOf(values)});
  return SumsIn(AwaitOrCancel(reply), values.size());
}

absl::Status Membership::Leave(const absl::Status& outcome) {
  is_leaving_ = true;
  // Aborted marks a failure that the coordinator passed on, which already names its origin.
  absl::Status named = absl::IsAborted(outcome) ? outcome : At(role_.name(), outcome);
  if (!has_joined_) return named;
  // After a failure, a process does not wait long for peers that may be dead.
  const Seconds timeout =
      outcome.ok() ? runtime_.timeouts.peer : std::min(runtime_.timeouts.peer / 10, Seconds(2));
  // The server that runs the coordinator must be the last to go.
  const bool is_host = election_ != nullptr ? election_->term() != nullptr : role_.rank == 0;
  const proto::LeaveT leave{.failure = std::string(named.message()),
                            .waits_for_others = role_.is_server && is_host};
  coordinator().Call(leave, {}, timeout).Wait().IgnoreError();
  return named;
}

}  // namespace parashard
