#include "communicator/collective/messaging/stall_watch.h"

#include <algorithm>
#include <set>
#include <utility>

#include "common/flat.h"
#include "common/text.h"

namespace parashard {
namespace {

constexpr int kSightings = 3;

Turn TurnOf(const proto::StallT& stall) { return {StreamId::From(stall.stream), stall.operation}; }

bool NamesOnlyRanksBelow(size_t world_size, const proto::StallT& stall) {
  const auto exists = [&](uint32_t rank) { return rank < world_size; };
  return exists(stall.awaited) && std::ranges::all_of(stall.members, exists);
}

}  // namespace

StallWatch::StallWatch(Mailboxes& post, const proto::StallT& stall)
    : post_(post),
      runtime_(post.mesh().runtime()),
      stall_(stall),
      turn_(TurnOf(stall)),
      time_(runtime_.clock, runtime_.timeouts.peer / 4),
      next_trace_(runtime_.timeouts.peer / kSightings) {}

StallWatch::~StallWatch() {
  if (is_posted_) post_.waits()->SetStall(turn_.stream, std::nullopt);
}

void StallWatch::Poll() {
  if (!std::exchange(is_posted_, true)) post_.waits()->SetStall(turn_.stream, stall_);
  time_.Tick();
  if (time_.now() < next_trace_) return;
  next_trace_ = time_.now() + runtime_.timeouts.peer / kSightings;
  const Finding finding = Trace();
  if (post_.HasNews(turn_, stall_.awaited)) return;
  if (finding.at_work) {
    sightings_ = 0;
    if (time_.now() < next_notice_) return;
    next_notice_ = 2 * time_.now();
    return runtime_.log(absl::StrCat("waiting for rank ", *finding.at_work, " in ", stall_.what));
  }
  std::string cycle;
  for (const auto& [rank, stall] : finding.links) {
    absl::StrAppend(&cycle, rank, " ", stall.what, " ", stall.operation, " ", stall.awaited, ",");
  }
  sightings_ = std::exchange(last_cycle_, cycle) == cycle ? sightings_ + 1 : 1;
  if (sightings_ >= kSightings) BreakAll(finding.links);
}

StallWatch::Finding StallWatch::Trace() {
  const Interrupt unless_moot = [&] {
    return post_.HasNews(turn_, stall_.awaited) ? absl::CancelledError() : absl::OkStatus();
  };
  Finding finding{{{post_.mesh().rank(), stall_}}};
  std::set<std::pair<uint32_t, StreamId>> seen = {{post_.mesh().rank(), turn_.stream}};
  for (size_t next = 0; next < finding.links.size(); ++next) {
    const uint32_t rank = finding.links[next].stall.awaited;
    const proto::StallT& asking = finding.links[next].stall;
    // One that does not answer is for the heartbeats to judge.
    const auto reply = post_.Ask(rank, TurnOf(asking), runtime_.timeouts.peer).Wait(unless_moot);
    if (absl::IsAborted(reply.status())) {
      post_.Break(TurnOf(asking), asking.members, absl::UnavailableError(reply.status().message()));
    }
    if (!reply.ok()) return {.at_work = rank};
    const auto answer = Unpack<proto::StallsT>(reply->header, "an answer");
    if (!answer.ok() || answer->stalls.empty()) return {.at_work = rank};
    for (const auto& stall : answer->stalls) {
      if (!NamesOnlyRanksBelow(post_.mesh().peers().size(), *stall)) return {.at_work = rank};
      if (seen.emplace(rank, StreamId::From(stall->stream)).second) {
        finding.links.push_back({rank, *stall});
      }
    }
  }
  return finding;
}

void StallWatch::BreakAll(const std::vector<Link>& links) {
  std::vector<std::string> waits;
  waits.reserve(links.size());
  for (const auto& [rank, stall] : links) {
    waits.push_back(
        absl::StrCat("rank ", rank, " waits for rank ", stall.awaited, " in ", stall.what));
  }
  std::ranges::sort(waits);
  const absl::Status deadlock =
      Refused("the ranks wait for each other in different operations: ", Listed(waits));
  // This rank's own comes last, as it may exit as soon as that is broken.
  for (size_t i = links.size(); i-- > 0;) {
    post_.Break(TurnOf(links[i].stall), links[i].stall.members, deadlock);
  }
}

}  // namespace parashard
