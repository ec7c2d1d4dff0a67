#include "communicator/collective/messaging/deadlock_detector.h"

#include <algorithm>
#include <set>
#include <utility>

#include "common/flat.h"
#include "common/text.h"

namespace parashard {
namespace {

constexpr int kConfirmations = 3;

OperationId OperationOf(const proto::StallT& stall) {
  return {StreamId::From(stall.stream), stall.operation};
}

bool NamesOnlyRanksBelow(size_t world_size, const proto::StallT& stall) {
  const auto exists = [&](uint32_t rank) { return rank < world_size; };
  return exists(stall.awaited) && std::ranges::all_of(stall.members, exists);
}

}  // namespace

DeadlockDetector::DeadlockDetector(Mailboxes& mailboxes, const proto::StallT& stall)
    : mailboxes_(mailboxes),
      runtime_(mailboxes.mesh().runtime()),
      stall_(stall),
      operation_id_(OperationOf(stall)),
      time_(runtime_.clock, runtime_.timeouts.peer / 4),
      next_trace_(runtime_.timeouts.peer / kConfirmations) {}

DeadlockDetector::~DeadlockDetector() {
  if (is_registered_) mailboxes_.waits()->SetStall(operation_id_.stream, std::nullopt);
}

void DeadlockDetector::Poll() {
  if (!std::exchange(is_registered_, true))
    mailboxes_.waits()->SetStall(operation_id_.stream, stall_);
  time_.Tick();
  if (time_.now() < next_trace_) return;
  next_trace_ = time_.now() + runtime_.timeouts.peer / kConfirmations;
  const TraceResult trace = Trace();
  if (mailboxes_.CanTake(operation_id_, stall_.awaited)) return;
  if (trace.running_rank) {
    confirmations_ = 0;
    if (time_.now() < next_notice_) return;
    next_notice_ = 2 * time_.now();
    return runtime_.log(
        absl::StrCat("waiting for rank ", *trace.running_rank, " in ", stall_.what));
  }
  std::string cycle;
  for (const auto& [rank, stall] : trace.edges) {
    absl::StrAppend(&cycle, rank, " ", stall.what, " ", stall.operation, " ", stall.awaited, ",");
  }
  confirmations_ = std::exchange(last_cycle_, cycle) == cycle ? confirmations_ + 1 : 1;
  if (confirmations_ >= kConfirmations) BreakAll(trace.edges);
}

DeadlockDetector::TraceResult DeadlockDetector::Trace() {
  const Interrupt unless_ready = [&] {
    return mailboxes_.CanTake(operation_id_, stall_.awaited) ? absl::CancelledError()
                                                             : absl::OkStatus();
  };
  TraceResult trace{{{mailboxes_.mesh().rank(), stall_}}};
  std::set<std::pair<uint32_t, StreamId>> seen = {{mailboxes_.mesh().rank(), operation_id_.stream}};
  for (size_t next = 0; next < trace.edges.size(); ++next) {
    const uint32_t rank = trace.edges[next].stall.awaited;
    const proto::StallT& asking = trace.edges[next].stall;
    // One that does not answer is for the heartbeats to judge.
    const auto reply = mailboxes_.QueryStalls(rank, OperationOf(asking), runtime_.timeouts.peer)
                           .Wait(unless_ready);
    if (absl::IsAborted(reply.status())) {
      mailboxes_.Break(OperationOf(asking), asking.members,
                       WithCode(absl::StatusCode::kUnavailable, reply.status()));
    }
    if (!reply.ok()) return {.running_rank = rank};
    const auto answer = Unpack<proto::StallsT>(reply->header, "an answer");
    if (!answer.ok() || answer->stalls.empty()) return {.running_rank = rank};
    for (const auto& stall : answer->stalls) {
      if (!NamesOnlyRanksBelow(mailboxes_.mesh().peers().size(), *stall))
        return {.running_rank = rank};
      if (seen.emplace(rank, StreamId::From(stall->stream)).second) {
        trace.edges.push_back({rank, *stall});
      }
    }
  }
  return trace;
}

void DeadlockDetector::BreakAll(const std::vector<Edge>& edges) {
  std::vector<std::string> waits;
  waits.reserve(edges.size());
  for (const auto& [rank, stall] : edges) {
    waits.push_back(
        absl::StrCat("rank ", rank, " waits for rank ", stall.awaited, " in ", stall.what));
  }
  std::ranges::sort(waits);
  const absl::Status deadlock =
      Refused("the ranks wait for each other in different operations: ", Listed(waits));
  // This rank's own comes last, as it may exit as soon as that is broken.
  for (size_t i = edges.size(); i-- > 0;) {
    mailboxes_.Break(OperationOf(edges[i].stall), edges[i].stall.members, deadlock);
  }
}

}  // namespace parashard
