#include "coordinator/barrier.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <utility>

#include "coordinator/regrouping.h"

namespace parashard {

Buffer SumOfDoubles(const Frames& arrays) {
  Buffer total = Buffer::CopyOf(arrays.front().view());
  const std::span<double> sums = total.As<double>();
  for (size_t i = 1; i < arrays.size(); ++i) {
    std::ranges::transform(sums, arrays[i].As<double>(), sums.begin(), std::plus());
  }
  return total;
}

absl::Status Barrier::Arrive(uint32_t rank, const proto::ArriveT& request, Arrival arrival) {
  const uint64_t number = request.number.value_or(number_);
  const bool fails = !request.failure.empty();
  if (number + 1 == number_ || !closed_.ok()) {
    Reply(arrival, number + 1 == number_ ? last_result_ : closed_);
    return absl::OkStatus();
  }
  if (number < number_) return absl::OkStatus();  // A duplicate that the network has delayed.
  if (number > number_) {
    if (!may_be_behind_) return Invalid(arrival.name, " skipped a barrier");
    // Only a rank that missed its reply from the last coordinator can ask for this result.
    last_result_ = Regrouping("have lost a barrier's result with their coordinator");
    ReplyToAll(last_result_);
    number_ = number;
  }
  if (request.only_observes && !fails) {
    observers_.insert_or_assign(rank, std::move(arrival));
    return absl::OkStatus();
  }

  if (arrivals_.empty()) {
    request_ = request;
    notice_interval_ = context_.runtime.timeouts.peer / 3;
    next_notice_ = context_.liveness.now() + notice_interval_;
  } else if (const Arrival& other = arrivals_.begin()->second; !fails) {
    if (request.label != request_.label || request.sum != request_.sum) {
      return Refused(other.name, " waits for the others ", purpose(), ", but ", arrival.name,
                     " waits for them ", PurposeOf(request));
    }
    if (request.sum && arrival.value[0].size() != other.value[0].size()) {
      return Refused(other.name, " and ", arrival.name, " bring sums of different lengths ",
                     purpose());
    }
  }
  // A resend has the call number of the request that it replaces, and shares that one's reply.
  if (arrivals_.contains(rank) && arrivals_.at(rank).responder.call() != arrival.responder.call()) {
    Withdraw(rank, Refused(arrival.name, " came to the barrier a second time"));
  }
  arrivals_.insert_or_assign(rank, std::move(arrival));
  if (!fails && arrivals_.size() < size_) return absl::OkStatus();

  Frames values;
  for (const Arrival& one : arrivals_ | std::views::values) {
    values.insert(values.end(), one.value.begin(), one.value.end());
  }
  if (fails) {
    last_result_ = absl::AbortedError(request.failure);
  } else {
    last_result_ = Message{.arrays = request.sum ? Frames{SumOfDoubles(values)} : values};
  }
  ++number_;
  may_be_behind_ = false;
  context_.has_passed_barrier = true;
  ReplyToAll(last_result_);
  return absl::OkStatus();
}

void Barrier::Withdraw(uint32_t rank, const absl::Status& error) {
  if (const auto arrival = arrivals_.extract(rank)) Reply(arrival.mapped(), error);
}

void Barrier::Close(const absl::Status& error) {
  closed_ = error;
  ReplyToAll(error);
}

void Barrier::ReplyToAll(const absl::StatusOr<Message>& result) {
  for (const auto& [rank, arrival] : std::exchange(arrivals_, {})) Reply(arrival, result);
  for (const auto& [rank, observer] : std::exchange(observers_, {})) Reply(observer, result);
}

void Barrier::Reply(const Arrival& arrival, absl::StatusOr<Message> result) {
  if (result.ok()) result->header = arrival.reply_header;
  context_.Reply(arrival.responder, std::move(result));
}

bool Barrier::TakeNoticeTurn() {
  const Seconds now = context_.liveness.now();
  if (arrivals_.empty() || now < next_notice_) return false;
  next_notice_ = now + notice_interval_;
  notice_interval_ *= 2;
  return true;
}

void Barrier::Encode(proto::JobStateT& state) const {
  state.completed_barriers = number_;
  for (const Buffer& frame : last_result_.value_or(Message()).arrays) {
    state.last_barrier_result.push_back(std::make_unique<proto::BarrierFrameT>(
        proto::BarrierFrameT{.bytes = {frame.view().begin(), frame.view().end()}}));
  }
}

void Barrier::Restore(const proto::JobStateT& state) {
  number_ = state.completed_barriers;
  may_be_behind_ = true;
  for (const auto& frame : state.last_barrier_result) {
    last_result_->arrays.push_back(Buffer::CopyOf<uint8_t>(frame->bytes));
  }
}

}  // namespace parashard
