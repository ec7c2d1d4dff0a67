#include "server/replication/thread_replicas.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "server/partition_set/partition_threads.h"

namespace parashard {

bool ThreadReplicas::IsOwn(uint32_t id) const {
  return PartitionThreads::OwnerOf(id, ThreadCount(context_.options)) == thread_;
}

Replica* ThreadReplicas::Find(uint32_t id) {
  const auto found = replicas_.find(id);
  return found != replicas_.end() ? &found->second : nullptr;
}

void ThreadReplicas::AdoptPartitions(bool are_new) {
  for (const uint32_t id : context_.partitions.OfThread(thread_) | std::views::keys) {
    replicas_.try_emplace(id, context_, id, are_new ? std::nullopt : std::optional<uint64_t>(0));
  }
  for (const uint32_t id : context_.partitions.store().stored()) {
    if (IsOwn(id) && !replicas_.contains(id)) damaged_.insert(id);
  }
}

void ThreadReplicas::Configure(std::shared_ptr<const ClusterMap> map) {
  map_ = std::move(map);
  // The files of a damaged replica are kept until its set has gone on without it.
  std::erase_if(damaged_, [&](uint32_t id) {
    const Placement& placement = map_->partitions.at(id);
    if (placement.Has(context_.self.member) && placement.epoch != placement.reset_in) return false;
    copies_.Discard(id, nullptr);
    return true;
  });
  for (uint32_t id = 0; id < map_->partitions.size(); ++id) {
    if (IsOwn(id)) Configure(id);
  }
  // A peer that is gone would never answer, and its channel could not be closed.
  for (const auto& [peer, flight] : in_flight_) {
    const auto member = map_->members.find(peer.first);
    if (member == map_->members.end() || member->second.incarnation.run != peer.second)
      flight.channel->Cancel(flight.call, absl::CancelledError());
  }
}

void ThreadReplicas::Configure(uint32_t id) {
  const Placement& placement = map_->partitions[id];
  const bool is_reset =
      placement.epoch == placement.reset_in && placement.primary().IsSameRun(context_.self);
  uint64_t since = placement.learner.IsSameRun(context_.self) ? placement.learner_since : 0;
  if (is_reset) since = placement.reset_in;
  const bool awaits_another = since != (expected_.contains(id) ? expected_[id] : 0);
  if (Replica* replica = Find(id)) {
    if (since != 0 ? !awaits_another : placement.Has(context_.self.member)) {
      replica->Configure(*map_);
    } else {
      Discard(id);
    }
  }
  if (!awaits_another) return;
  expected_[id] = since;
  copies_.Expect(id, since);
  awaited_.erase(id);
  if (since != 0) awaited_.insert(id);
  if (!is_reset) return;
  copies_.CreateEmpty(
      id, since,
      placement.needs_load ? absl::StrCat("every replica of ", map_->NameOf(id), " was lost") : "");
}

void ThreadReplicas::TakeCopy(uint32_t id) {
  if (!awaited_.contains(id)) return;
  std::unique_ptr<Partition> partition = copies_.Take(id, expected_[id]);
  if (partition == nullptr) return;
  awaited_.erase(id);
  context_.partitions.Add(id, std::move(partition));
  replicas_.try_emplace(id, context_, id, std::nullopt).first->second.Configure(*map_);
}

void ThreadReplicas::Discard(uint32_t id) {
  std::unique_ptr<Partition> partition = context_.partitions.Take(id);
  if (partition != nullptr) partition->state().wal().set_observer(nullptr);
  replicas_.erase(id);
  copies_.Discard(id, std::move(partition));
}

bool ThreadReplicas::Check(uint32_t id, const absl::Status& status) {
  if (status.ok()) return true;
  context_.runtime.log(absl::StrCat("a server gives up its replica of ", map_->NameOf(id),
                                    ", as it cannot follow the primary: ", status.message()));
  Discard(id);
  return false;
}

void ThreadReplicas::Tick() {
  for (const uint32_t id : std::set(awaited_)) TakeCopy(id);
  for (Replica& replica : replicas_ | std::views::values) {
    if (Primary* primary = replica.primary()) primary->Tick();
  }
}

void ThreadReplicas::Stop() {
  replicas_.clear();
  in_flight_.clear();
}

void ThreadReplicas::Ship() {
  const Seconds now = context_.runtime.clock.Now();
  std::vector<Batch> batches;
  for (auto& [id, replica] : replicas_) {
    Primary* primary = replica.primary();
    if (primary == nullptr) continue;
    primary->Advance();
    for (const Primary::Peer& peer : primary->peers() | std::views::values) {
      const Incarnation& receiver = peer.incarnation;
      if (in_flight_.contains({receiver.member, receiver.run})) continue;
      auto batch = std::ranges::find_if(
          batches, [&](const Batch& one) { return one.peer->incarnation.IsSameRun(receiver); });
      if (batch == batches.end()) batch = batches.insert(batch, {&peer});
      if (auto entry = primary->NextEntry(peer, now, batch->frames)) {
        batch->append.entries.push_back(std::move(entry));
        batch->sent.push_back({id, replica.epoch(), replica.end()});
      }
    }
  }
  for (Batch& batch : batches) {
    if (!batch.sent.empty()) Send(std::move(batch), now);
  }
}

void ThreadReplicas::Send(Batch batch, Seconds now) {
  const Incarnation& receiver = batch.peer->incarnation;
  const PeerId peer(receiver.member, receiver.run);
  const uint64_t call = batch.peer->channel->Call(
      proto::Service::Replication,
      context_.RequestFor(receiver, std::move(batch.append), std::move(batch.frames)),
      [this, peer, now, sent = std::move(batch.sent)](absl::StatusOr<Message> reply) mutable {
        post_([this, peer, now, sent = std::move(sent), reply = std::move(reply)] {
          OnReply(peer, sent, now, reply);
        });
      });
  in_flight_[peer] = {batch.peer->channel, call};
}

void ThreadReplicas::OnReply(PeerId peer, std::span<const SentEntry> sent, Seconds sent_at,
                             const absl::StatusOr<Message>& message) {
  in_flight_.erase(peer);
  const auto reply = message.ok() ? Unpack<proto::AppendReplyT>(message->header, "a backup's reply")
                                  : message.status();
  const bool is_whole = reply.ok() && reply->results.size() == sent.size();
  std::span<const Buffer> frames = is_whole ? message->arrays : std::span<const Buffer>();
  const proto::AppendResultT refusal;
  for (size_t index = 0; index < sent.size(); ++index) {
    const auto [id, epoch, end] = sent[index];
    const proto::AppendResultT& result = is_whole ? *reply->results[index] : refusal;
    std::vector<LogRecord> surplus;
    if (result.surplus != nullptr) surplus = TakeRecords(*result.surplus, frames).value_or(surplus);
    Replica* replica = Find(id);
    if (replica == nullptr || replica->primary() == nullptr || replica->epoch() != epoch) continue;
    if (!replica->primary()->WantsSurplusOf(peer.first)) surplus.clear();
    if (!surplus.empty() && !Check(id, replica->Apply(result.surplus->position, surplus))) continue;
    replica->primary()->OnResult(peer.first, result, sent_at, end);
  }
}

void ThreadReplicas::Receive(uint64_t sender, const proto::AppendEntryT& entry,
                             std::span<const LogRecord> records,
                             std::function<void(proto::AppendResultT, Frames)> on_done) {
  const uint32_t id = entry.records->partition;
  TakeCopy(id);
  Replica* replica = Find(id);
  proto::AppendResultT result;
  Frames surplus;
  if (replica == nullptr || !Check(id, replica->Receive(sender, entry, records, result, surplus)))
    return on_done({}, {});
  replica->partition().state().wal().AfterDurable(
      [on_done = std::move(on_done), result = std::move(result), surplus = std::move(surplus)] {
        on_done(result, surplus);
      });
}

bool ThreadReplicas::is_waiting() {
  return std::ranges::any_of(replicas_ | std::views::values, [](Replica& replica) {
    return replica.primary() != nullptr && replica.primary()->is_waiting();
  });
}

uint64_t ThreadReplicas::lag() {
  uint64_t most = 0;
  for (Replica& replica : replicas_ | std::views::values) {
    if (const Primary* primary = replica.primary()) most = std::max(most, primary->lag());
  }
  return most;
}

std::vector<proto::PartitionReportT> ThreadReplicas::Report() {
  std::vector<proto::PartitionReportT> reports;
  for (uint32_t id = 0; map_ != nullptr && id < map_->partitions.size(); ++id) {
    const Placement& placement = map_->partitions[id];
    if (!IsOwn(id) || !placement.Has(context_.self.member) || awaited_.contains(id)) {
      continue;
    }
    if (Replica* replica = Find(id); replica == nullptr) {
      reports.push_back({.partition = id, .version = placement.version, .is_missing = true});
    } else if (const Primary* primary = replica->primary()) {
      reports.push_back(primary->Report());
    }
  }
  return reports;
}

}  // namespace parashard
