#include "server/partition/partition.h"

#include <algorithm>
#include <utility>

#include "common/flat.h"
#include "communicator/client/operations.h"

namespace parashard {
namespace {

// The partitions fill one set of arrays, which the first of them hands in.
Message RowsFor(const SharedRequest& request, const PartitionResponder& responder) {
  return {.arrays = responder.is_first() ? request.ReplyArrays() : Frames()};
}

// These decide the fate of later changes, so they must have the same place in every partition:
// after a shrink, and after the changes that wait for it.
bool MustFinishShrink(const Change& change) {
  const proto::TableOperationUnion& operation = change.request->operation();
  return operation.AsLease() != nullptr || operation.AsResetTable() != nullptr ||
         operation.AsDropTable() != nullptr;
}

}  // namespace

Partition::Partition(const PartitionContext& context, const Logger& log, SnapshotTurn& turn,
                     PartitionShards shards, std::unique_ptr<PartitionFolder> folder)
    : snapshots_(context.snapshots),
      saves_(context.saves),
      log_writer_(context.log_writer),
      context_{context.options,       context.files, context.spill, context.failure,
               context.server_shards, snapshots_,    saves_,        log_writer_},
      failure_(context.failure),
      state_(context_, shards) {
  if (folder != nullptr) storage_.emplace(context_, log, turn, std::move(folder), state_);
}

void Partition::StopBackgroundWork() {
  for (ScopedExecutor* executor : {&snapshots_, &saves_, &log_writer_}) executor->Stop();
}

void Partition::DropRequests() {
  state_.sessions().TrimSilent([](uint64_t) { return true; });
  waiting_.clear();
}

void Partition::Serve(const PartitionRequest& request) {
  if (!failure_.status().ok()) return;
  const absl::Status status = Dispatch(request);
  if (!status.ok() && failure_.status().ok()) request.responder.Reply(status);
}

void Partition::FinishRequests() {
  state_.rows().ApplyPushes();
  if (storage_ && failure_.status().ok()) storage_->MaybeSnapshot();
}

proto::TableReplyT Partition::Describe() {
  const auto paused = state_.rows().Pause();
  proto::TableReplyT reply = state_.tables().Describe();
  reply.is_half_written = state_.leases().is_half_written();
  return reply;
}

absl::Status Partition::Dispatch(const PartitionRequest& request) {
  const SharedRequest& shared = *request.shared;
  const proto::TableOperationUnion& operation = shared.operation();
  const PartitionResponder& responder = request.responder;
  if (const auto* give_up = operation.AsGiveUpLease()) {
    state_.GiveUpLease(give_up->pass_id);
    state_.wal().AfterDurable([responder] { responder.Reply(Message{}); });
    return absl::OkStatus();
  }
  PS_ASSIGN_OR_RETURN(DuplicateWindow * changes,
                      state_.sessions().Find(shared.client(), shared.header().session));
  if (IsChange(operation)) return ReceiveChange(request, *changes);
  if (operation.AsCloseSession() != nullptr) {
    state_.CloseSession(shared.client());
    state_.wal().AfterDurable([responder] { responder.Reply(Message{}); });
  } else if (request.sequence >= changes->next()) {
    if (operation.AsResumeSession() != nullptr) {
      return absl::DataLossError(
          "it has lost changes that it acknowledged: a power cut took the end of its log, or its "
          "folder is an older copy");
    }
    // The change that this read has overtaken may be waiting for the credit that the read holds.
    responder.ReleaseCredit();
    changes->HoldRead(request);
  } else if (const auto* pull = operation.AsPull()) {
    return Pull(request, *pull);
  } else if (const auto* await = operation.AsAwaitSave()) {
    state_.checkpoints().AwaitSave(await->id, responder);
  } else {
    PS_ASSIGN_OR_RETURN(Message reply, Read(request));
    responder.Reply(std::move(reply));
  }
  return absl::OkStatus();
}

absl::Status Partition::ReceiveChange(const PartitionRequest& request, DuplicateWindow& changes) {
  const uint64_t client = request.shared->client();
  const bool is_repeat = request.sequence < changes.next();
  PS_ASSIGN_OR_RETURN(const auto reply, changes.Receive(request.shared, request.sequence));
  // The trainer logs the wait, so it needs to hear of it from only one server.
  if (!reply->Attach(request.responder) && is_repeat && state_.tables().shards().begin == 0) {
    const std::optional<std::string> wait = state_.groups().DescribeWait(client);
    if (wait) request.responder.ReportWaiting(*wait);
  }
  ApplyDueChanges(changes);
  if (!failure_.status().ok()) return absl::OkStatus();
  if (request.sequence >= changes.next() || state_.groups().HoldsPushOf(client)) {
    request.responder.ReleaseCredit();
  }
  return absl::OkStatus();
}

void Partition::ApplyDueChanges(DuplicateWindow& changes) {
  while (const Change* change = changes.PeekNext()) {
    if (!failure_.status().ok()) return;
    if (state_.MustWaitForShrink(*change)) {
      const std::pair session(change->request->client(), change->request->header().session);
      if (std::ranges::count(waiting_, session) == 0) waiting_.push_back(session);
      break;
    }
    if (MustFinishShrink(*change) && (state_.is_shrinking() || !waiting_.empty())) {
      RunSlice();
      continue;
    }
    state_.ApplyAndLog(*changes.TakeNext());
  }
  for (const PartitionRequest& read : changes.TakeDueReads()) Serve(read);
}

void Partition::RunSlice() {
  if (state_.is_shrinking()) state_.ShrinkNextShard();
  while (!state_.is_shrinking() && !waiting_.empty()) {
    const auto changes = state_.sessions().Find(waiting_.front().first, waiting_.front().second);
    waiting_.pop_front();
    if (changes.ok()) ApplyDueChanges(**changes);
  }
}

absl::Status Partition::Pull(const PartitionRequest& request, const proto::PullT& pull) {
  PS_RETURN_IF_ERROR(state_.CheckUsable());
  // A faulty pull is refused before it waits.
  if (pull.group != 0) PS_RETURN_IF_ERROR(request.shared->RowsOf(state_.tables()).status());
  const OnMissing on_missing =
      pull.zeros_for_missing ? OnMissing::kZeros : OnMissing::kInitialValue;
  auto release = [this, on_missing, shared = request.shared](const absl::Status& status,
                                                             const PartitionResponder& responder) {
    if (!status.ok()) return responder.Reply(status);
    // A table may have been dropped during the wait.
    absl::StatusOr<std::vector<RowPart>> parts = shared->RowsOf(state_.tables());
    if (!parts.ok()) return responder.Reply(parts.status());
    state_.CountTraffic(*parts, &Traffic::pulled_rows);
    if (state_.rows().Pull(*std::move(parts), on_missing).ok())
      responder.Reply(RowsFor(*shared, responder));
  };
  if (pull.group == 0) {
    release(absl::OkStatus(), request.responder);
  } else {
    state_.groups().AwaitSteps(request.shared->client(), pull.group, pull.min_steps,
                               request.responder, std::move(release));
  }
  return absl::OkStatus();
}

absl::StatusOr<Message> Partition::Read(const PartitionRequest& request) {
  SharedRequest& shared = *request.shared;
  const proto::TableOperationUnion& operation = shared.operation();
  if (const auto* fetch = operation.AsFetch()) {
    PS_RETURN_IF_ERROR(Fetch(shared, *fetch));
    return RowsFor(shared, request.responder);
  }
  if (const auto* list = operation.AsListKeys()) return ListKeys(*list);
  if (operation.AsDescribe() != nullptr) return Message{Pack(Describe())};
  if (operation.AsResumeSession() != nullptr) return Message{};
  if (const auto* lease = operation.AsDescribeLease()) {
    proto::TableReplyT reply;
    PS_ASSIGN_OR_RETURN(reply.unchanged_since,
                        state_.leases().UnchangedSince(lease->pass_id, shared.client()));
    return Message{Pack(reply)};
  }
  return Refused("it has no versions, as it was not started with --follow");
}

absl::StatusOr<Message> Partition::ListKeys(const proto::ListKeysT& list) {
  PS_RETURN_IF_ERROR(state_.CheckUsable());
  PS_ASSIGN_OR_RETURN(const Table* table, state_.tables().Find(list.name));
  const auto paused = state_.rows().Pause();
  PS_ASSIGN_OR_RETURN(const std::vector<Key> keys, table->ListKeys(list.first_hash, list.limit));
  return Message{.arrays = {Buffer::CopyOf<Key>(keys)}};
}

absl::Status Partition::Fetch(SharedRequest& request, const proto::FetchT& fetch) {
  PS_RETURN_IF_ERROR(state_.CheckUsable());
  const bool is_for_pass = fetch.pass_id != 0;
  if (is_for_pass) PS_RETURN_IF_ERROR(state_.leases().CheckMayFetch(fetch.pass_id, fetch.name));
  PS_ASSIGN_OR_RETURN(const std::vector<RowPart> parts, request.RowsOf(state_.tables()));
  if (is_for_pass) state_.CountTraffic(parts, &Traffic::fetched_rows);
  return state_.rows().Fetch(parts[0]);
}

}  // namespace parashard
