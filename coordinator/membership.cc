#include "coordinator/membership.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "common/flat.h"
#include "proto/store_generated.h"

namespace parashard {
namespace {

template <typename Operation>
Message StoreMessage(Operation operation, Frames arrays = {}) {
  proto::StoreRequestT request;
  request.operation.Set(std::move(operation));
  return {Pack(request), std::move(arrays)};
}

absl::StatusOr<std::vector<double>> SumsIn(const absl::StatusOr<Message>& reply, size_t count) {
  if (!reply.ok()) return reply.status();
  if (reply->arrays.size() != 1 || reply->arrays[0].size() != count * sizeof(double)) {
    return absl::DataLossError("server 0 sent sums of the wrong length");
  }
  const std::span<double> sums = reply->arrays[0].As<double>();
  return std::vector(sums.begin(), sums.end());
}

}  // namespace

Membership::Membership(const Runtime& runtime, Role role, Cancellation& cancellation)
    : runtime_(runtime),
      role_(std::move(role)),
      cancellation_(cancellation),
      channel_(runtime, MemberName(true, 0), role_.servers[0]) {}

template <typename Result>
Result Membership::AwaitOrCancel(const Future<Result>& future) {
  const Cancellation::Subscription interrupt(
      cancellation_, [&](const absl::Status& reason) { future.Set(reason); });
  return future.Wait();
}

// The channel outlives a cancellation, as Leave still needs it.
template <typename Operation>
absl::StatusOr<Message> Membership::Call(Operation operation, Frames arrays) {
  return AwaitOrCancel(
      channel_.Start(proto::Service::Store, StoreMessage(std::move(operation), std::move(arrays))));
}

absl::Status Membership::Join(uint64_t lineage) {
  PS_RETURN_IF_ERROR(
      Call(proto::JoinT{.job = role_.job_id,
                        .trainer_count = role_.trainer_count,
                        .server_count = static_cast<uint32_t>(role_.servers.size()),
                        .is_server = role_.is_server,
                        .rank = role_.rank,
                        .whereabouts = absl::StrCat("pid ", getpid(), " on ", HostName()),
                        .lineage = lineage})
          .status());
  has_joined_ = true;
  channel_.Call(proto::Service::Store, StoreMessage(proto::WatchT{}),
                [this](const absl::StatusOr<Message>& outcome) {
                  if (!outcome.ok() && !is_leaving_) cancellation_.Cancel(outcome.status());
                  ended_.Set(outcome.status());
                });
  return absl::OkStatus();
}

absl::StatusOr<Message> Membership::Meet(const std::string& label, bool sum, Buffer value) {
  return Call(proto::MeetT{.number = meetings_++, .label = label, .sum = sum}, {std::move(value)});
}

absl::StatusOr<std::vector<std::string>> Membership::Gather(const std::string& label,
                                                            std::string_view value) {
  PS_ASSIGN_OR_RETURN(const Message reply, Meet(label, /*sum=*/false, Buffer::CopyOf(value)));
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
  return SumsIn(Meet(label, /*sum=*/true, Buffer::CopyOf(values)), values.size());
}

absl::StatusOr<std::vector<double>> Membership::Report(uint64_t round,
                                                       std::span<const double> values) {
  return SumsIn(Call(proto::ReportT{.round = round}, {Buffer::CopyOf(values)}), values.size());
}

absl::Status Membership::AwaitEnd() { return AwaitOrCancel(ended_); }

absl::Status Membership::Leave(const absl::Status& outcome) {
  is_leaving_ = true;
  // Aborted marks a failure that the store passed on, and that already names its origin.
  absl::Status told = absl::IsAborted(outcome) ? outcome : At(role_.name(), outcome);
  if (!has_joined_) return told;
  // After a failure, a process does not stay long for peers that may be dead.
  const Seconds patience =
      outcome.ok() ? runtime_.timeouts.peer : std::min(runtime_.timeouts.peer / 10, Seconds(2));
  channel_
      .CallAndWait(proto::Service::Store,
                   StoreMessage(proto::LeaveT{.failure = std::string(told.message())}), patience)
      .IgnoreError();
  return told;
}

}  // namespace parashard
