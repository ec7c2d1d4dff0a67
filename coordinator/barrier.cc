#include "coordinator/barrier.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "communicator/cluster/role.h"

namespace parashard {

Buffer SumOfDoubles(const Frames& arrays) {
  Buffer total = Buffer::CopyOf(arrays.front().view());
  const std::span<double> sums = total.As<double>();
  for (size_t i = 1; i < arrays.size(); ++i) {
    std::ranges::transform(sums, arrays[i].As<double>(), sums.begin(), std::plus());
  }
  return total;
}

absl::Status Barrier::Arrive(uint32_t rank, const proto::MeetT& meet, Buffer value,
                             const Responder& responder, const std::function<void()>& on_end) {
  if (meet.number < open_.number) {
    if (meet.number + 1 == open_.number) responder.Reply(last_result_);
    return absl::OkStatus();
  }
  if (meet.number > open_.number) return Invalid(MemberName(false, rank), " skipped a meeting");
  if (arrivals_.empty()) open_ = meet;
  if (!arrivals_.empty()) {
    const auto& [first_rank, first] = *arrivals_.begin();
    if (meet != open_) {
      return Refused(MemberName(false, first_rank), " waits for the others to ", open_.label,
                     ", but ", MemberName(false, rank), " waits for them to ", meet.label);
    }
    if (meet.sum && value.size() != first.value.size()) {
      return Refused(MemberName(false, first_rank), " and ", MemberName(false, rank),
                     " bring sums of different lengths to ", meet.label);
    }
  }
  const bool is_new = arrivals_.insert_or_assign(rank, Arrival{std::move(value), responder}).second;
  if (arrivals_.size() < trainer_count_) {
    if (!is_new) responder.SayWaiting(WaitingForAbsent());
    return absl::OkStatus();
  }

  Frames values;
  for (const auto& [trainer, arrival] : arrivals_) values.push_back(arrival.value);
  last_result_.arrays = meet.sum ? Frames{SumOfDoubles(values)} : values;
  ++open_.number;
  on_end();
  for (const auto& [trainer, arrival] : arrivals_) arrival.responder.Reply(last_result_);
  arrivals_.clear();
  return absl::OkStatus();
}

void Barrier::Disband(const absl::Status& error) {
  for (const auto& [rank, arrival] : arrivals_) arrival.responder.Reply(error);
  arrivals_.clear();
}

std::optional<std::string> Barrier::open_label() const {
  return arrivals_.empty() ? std::nullopt : std::optional(open_.label);
}

std::optional<std::string> Barrier::DescribeWait() const {
  if (arrivals_.empty()) return std::nullopt;
  std::vector<uint32_t> present;
  present.reserve(arrivals_.size());
  for (const auto& [rank, arrival] : arrivals_) present.push_back(rank);
  return absl::StrCat(TrainerNames(present), ": ", WaitingForAbsent());
}

void Barrier::Encode(proto::KeptJobT& kept) const {
  kept.meetings = open_.number;
  for (const Buffer& array : last_result_.arrays) {
    kept.last_result.push_back(std::make_unique<proto::KeptValueT>(
        proto::KeptValueT{.bytes = {array.view().begin(), array.view().end()}}));
  }
}

void Barrier::Restore(const proto::KeptJobT& kept) {
  open_.number = kept.meetings;
  for (const auto& value : kept.last_result) {
    last_result_.arrays.push_back(Buffer::CopyOf<uint8_t>(value->bytes));
  }
}

std::string Barrier::WaitingForAbsent() const {
  std::vector<uint32_t> absent;
  for (uint32_t rank = 0; rank < trainer_count_; ++rank) {
    if (!arrivals_.contains(rank)) absent.push_back(rank);
  }
  return absl::StrCat("waiting for ", TrainerNames(absent), " to ", open_.label);
}

}  // namespace parashard
