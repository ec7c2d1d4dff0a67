#include "server/replication/primary.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <utility>

#include "server/partition/snapshot.h"

namespace parashard {
namespace {

constexpr uint64_t kBytesPerEntry = 2 << 20;
// A lease is renewed when only this share of it is left.
constexpr double kRenewalShare = 0.7;

// The most that a primary keeps of its log for a learner. Beyond that, its answers wait for the
// learner, as the copy could otherwise never catch up.
uint64_t MaxTailBytes(const ServerOptions& options) {
  return std::max<uint64_t>(256 << 20, options.budget() / 4);
}

}  // namespace

Primary::Primary(const ReplicationContext& context, uint32_t id, uint64_t epoch, LogTail& tail,
                 const Leaseholders& leaseholders)
    : context_(context),
      id_(id),
      epoch_(epoch),
      tail_(tail),
      leaseholders_(leaseholders),
      gate_(std::make_shared<CommitGate>(context.runtime.clock, tail.end())),
      committed_(tail.begin()) {
  WatchOwnLog();
}

Primary::~Primary() {
  gate_->Close();
  if (learner_ && learner_->copy != nullptr) learner_->copy->Cancel();
}

void Primary::Configure(const ClusterMap& map) {
  const Placement& placement = map.partitions[id_];
  const auto channel_to = [&](const Incarnation& other) {
    return context_.channels.To(map.members.at(other.member).endpoint);
  };
  version_ = placement.version;
  if (learner_ && learner_->since != placement.learner_since) {
    if (learner_->copy != nullptr) learner_->copy->Cancel();
    learner_.reset();
  }
  std::erase_if(peers_, [&](const auto& entry) {
    return !placement.Has(entry.first) &&
           !(learner_ && learner_->incarnation.member == entry.first);
  });
  for (const Incarnation& backup : placement.replicas | std::views::drop(1)) {
    peers_.try_emplace(backup.member, backup, channel_to(backup));
  }
  if (!learner_ && placement.learner_since != 0)
    learner_ = {placement.learner, channel_to(placement.learner), placement.learner_since};
  Tick();
}

void Primary::WatchOwnLog() {
  const uint64_t end = tail_.end();
  // With one replica, a read may run ahead of the log, as it may on a server outside a cluster.
  if (context_.options.storage.replicas == 1) return gate_->MarkDurable(end);
  partition().state().wal().AfterDurable([gate = gate_, end] { gate->MarkDurable(end); });
}

bool Primary::IsSilent(Channel& channel) const {
  return channel.silence() >= context_.runtime.timeouts.failover;
}

void Primary::Tick() {
  const bool had_silent_backup = std::exchange(has_silent_backup_, false);
  for (const Peer& peer : peers_ | std::views::values) {
    has_silent_backup_ |= peer.is_required && IsSilent(*peer.channel);
  }
  // The clients should hear that they wait in vain, in case the coordinator is away too.
  if (has_silent_backup_ && !had_silent_backup) gate_->RefuseWaiting();
  if (learner_ && learner_->progress == Progress::Copying) AdvanceCopy();
  Advance();
}

void Primary::AdvanceCopy() {
  Learner& learner = *learner_;
  if (IsSilent(*learner.channel)) return FailLearner(absl::UnavailableError("it does not answer"));
  if (peers_.contains(learner.incarnation.member)) return;
  if (learner.copy == nullptr) {
    StateMachine& state = partition().state();
    if (!has_begun_ || state.rows().writer(SnapshotKind::kRecovery).is_busy()) return;
    const absl::StatusOr<std::string> folder = context_.partitions.store().ScratchPath();
    if (!folder.ok()) return FailLearner(folder.status());
    learner.position = tail_.end();
    learner.copy = std::make_shared<CopySender>(context_, learner.channel, learner.incarnation, id_,
                                                learner.since, *folder);
    return WriteSnapshot(context_.runtime.files, state, *folder, learner.copy->WhenWritten());
  }
  const std::optional<absl::Status> outcome = learner.copy->Poll();
  if (!outcome) return;
  if (!outcome->ok()) return FailLearner(*outcome);
  std::exchange(learner.copy, nullptr)->Cancel();
  learner.last_accepted = context_.runtime.clock.Now();
  peers_[learner.incarnation.member] = {learner.incarnation, learner.channel, learner.position,
                                        /*is_required=*/false};
  peers_[learner.incarnation.member].copied_at = learner.last_accepted;
}

void Primary::FailLearner(const absl::Status& reason) {
  context_.runtime.log(absl::StrCat("cannot copy a partition to ", learner_->channel->peer(), ": ",
                                    reason.message(),
                                    ". The coordinator will have it tried again."));
  if (learner_->copy != nullptr) std::exchange(learner_->copy, nullptr)->Cancel();
  // It has never been reported as caught up, so the coordinator cannot have counted on it.
  peers_.erase(learner_->incarnation.member);
  learner_->progress = Progress::Failed;
}

uint64_t Primary::KeepFrom(const Peer* except) const {
  uint64_t position = learner_ && learner_->copy != nullptr ? learner_->position : UINT64_MAX;
  for (const Peer& peer : peers_ | std::views::values) {
    // A learner that is not yet required gets all that it lacks from this primary.
    if (&peer != except && (except == nullptr || peer.is_required))
      position = std::min(position, peer.end.value_or(0));
  }
  return position;
}

bool Primary::MayBegin() const {
  const Seconds now = context_.runtime.clock.Now();
  // A former primary that is in the set has stepped down by answering.
  const auto has_let_go = [&](const auto& holder) {
    return holder.second <= now || peers_.contains(holder.first);
  };
  const auto is_aligned = [&](const auto& entry) { return entry.second.end == tail_.end(); };
  return std::ranges::all_of(peers_, is_aligned) && std::ranges::all_of(leaseholders_, has_let_go);
}

void Primary::Advance() {
  if (!has_begun_) {
    if (!MayBegin()) return;
    has_begun_ = true;
    // These clients have had no reason to reach this server, so they get a full time-out.
    for (const uint64_t client : partition().state().WatchedClients())
      context_.liveness.MarkAlive(client);
  }
  tail_.DropBelow(KeepFrom(nullptr));
  uint64_t position = tail_.end();
  Seconds lease_end = Seconds::max();
  for (const Peer& peer : peers_ | std::views::values) {
    if (!peer.is_required) continue;
    position = std::min(position, peer.end.value_or(0));
    lease_end = std::min(lease_end, peer.lease_end);
  }
  if (!is_copying() || tail_.bytes() <= MaxTailBytes(context_.options))
    committed_ = std::max(committed_, position);
  gate_->Commit(committed_, lease_end);
}

std::unique_ptr<proto::AppendEntryT> Primary::NextEntry(const Peer& peer, Seconds now,
                                                        Frames& frames) const {
  const bool lacks_records = peer.end && *peer.end < tail_.end() && *peer.end >= tail_.begin();
  const bool needs_lease = peer.lease_end - now < kRenewalShare * context_.runtime.timeouts.lease;
  if (now < peer.next_attempt || !(lacks_records || needs_lease)) return nullptr;
  auto entry = std::make_unique<proto::AppendEntryT>();
  entry->records =
      tail_.Encode(id_, lacks_records ? *peer.end : tail_.end(), kBytesPerEntry, frames);
  entry->epoch = epoch_;
  entry->wants_surplus = !has_begun_;
  // Until the logs are aligned, this one may be the one that lacks records.
  entry->keep_from = has_begun_ ? KeepFrom(&peer) : 0;
  return entry;
}

void Primary::OnResult(uint64_t member, const proto::AppendResultT& result, Seconds sent_at,
                       uint64_t end_then) {
  const auto found = peers_.find(member);
  if (found == peers_.end() || sent_at < found->second.copied_at) return;
  Peer& peer = found->second;
  const Seconds now = context_.runtime.clock.Now();
  const bool is_learner = is_copying() && learner_->incarnation.member == member;
  if (!result.is_accepted) {
    // It has not got the map yet, or this primary has not.
    peer.next_attempt = now + Seconds(0.01);
    if (is_learner && now - learner_->last_accepted > context_.runtime.timeouts.failover)
      FailLearner(absl::AbortedError("it has given up its copy"));
    return;
  }
  peer.end = std::max(peer.end.value_or(0), result.end);
  peer.lease_end = std::max(peer.lease_end, sent_at + context_.runtime.timeouts.lease);
  if (is_learner) {
    learner_->last_accepted = now;
    if (!peer.is_required && *peer.end >= end_then) {
      peer.is_required = true;
      learner_->position = tail_.end();
    }
    if (peer.is_required && *peer.end >= learner_->position)
      learner_->progress = Progress::CaughtUp;
  }
}

bool Primary::is_waiting() const {
  const Seconds now = context_.runtime.clock.Now();
  return !has_begun_ || is_copying() || std::ranges::any_of(peers_, [&](const auto& entry) {
    return entry.second.next_attempt + context_.runtime.timeouts.lease > now;
  });
}

proto::PartitionReportT Primary::Report() const {
  proto::PartitionReportT report{
      .partition = id_,
      .version = version_,
      .is_serving = is_serving(),
      .is_saving = partition().state().rows().writer(SnapshotKind::kSave).is_busy(),
      .learner = learner_ ? learner_->progress : Progress::Copying};
  bool is_behind = false;
  for (const auto& [member, peer] : peers_) {
    if (IsSilent(*peer.channel)) {
      report.silent.push_back(member);
    } else if (peer.end && *peer.end < tail_.begin()) {
      report.behind.push_back(member);
    }
    is_behind |= peer.end > tail_.end();
  }
  if (is_behind) report.behind.push_back(context_.self.member);
  return report;
}

}  // namespace parashard
