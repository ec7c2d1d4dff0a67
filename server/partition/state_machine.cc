#include "server/partition/state_machine.h"

#include <algorithm>
#include <set>
#include <utility>

#include "common/flat.h"
#include "common/text.h"
#include "communicator/client/operations.h"
#include "server/partition/stored_status.h"
#include "table/spec_codec.h"

namespace parashard {
namespace {

bool IsAnyOf(const proto::TableOperationUnion& operation,
             std::initializer_list<proto::TableOperation> kinds) {
  return std::ranges::count(kinds, operation.type) > 0;
}

}  // namespace

StateMachine::StateMachine(const PartitionContext& context, PartitionShards shards)
    : options_(context.options),
      failure_(context.failure),
      wal_({.syncs = options_.storage.effective_durability() == Durability::kFsync,
            .background_bytes = options_.background_record_bytes},
           context.log_writer, options_.new_executor(), failure_),
      tables_(shards, {shards.own.size(), context.server_shards},
              PageSizeFor(options_, {shards.own.size(), context.server_shards})),
      groups_([this](std::vector<PendingPush> step) { SubmitStep(std::move(step)); }),
      rows_(context, tables_),
      checkpoints_(options_, tables_, rows_, wal_) {}

void StateMachine::OpenSession(uint64_t client, uint64_t session) {
  proto::SessionOpenedT opened;
  opened.client = client;
  opened.session = session;
  ApplyAndLogRecord(std::move(opened));
}

void StateMachine::CloseSession(uint64_t client) {
  ApplyAndLogRecord(proto::SessionClosedT{.client = client});
}

void StateMachine::GiveUpLease(uint64_t pass_id) {
  if (leases_.Has(pass_id)) ApplyAndLogRecord(proto::LeaseGivenUpT{.pass_id = pass_id});
}

std::vector<uint64_t> StateMachine::WatchedClients() const {
  std::vector<uint64_t> clients = groups_.ActiveClients();
  for (const uint64_t holder : leases_.Holders()) clients.push_back(holder);
  return clients;
}

void StateMachine::DropSilent(const std::function<bool(uint64_t client)>& is_dead,
                              const std::string& reason) {
  sessions_.TrimSilent(is_dead);
  std::vector<uint64_t> lost = WatchedClients();
  std::erase_if(lost, std::not_fn(is_dead));
  if (!lost.empty()) ApplyAndLogRecord(proto::ClientsLostT{.clients = lost, .reason = reason});
  const std::vector<uint64_t> abandoned = groups_.FindAbandoned(is_dead);
  if (!abandoned.empty()) ApplyAndLogRecord(proto::GroupsForgottenT{.groups = abandoned});
}

bool StateMachine::MustWaitForShrink(const Change& change) const {
  using enum proto::TableOperation;
  return is_shrinking() && IsAnyOf(change.request->operation(), {Shrink, SetDate, BeginSave});
}

void StateMachine::ShrinkNextShard() { ApplyAndLogRecord(proto::ShardShrunkT()); }

void StateMachine::FinishShrink() {
  while (shrink_ && failure_.status().ok()) ShrinkNextShard();
}

template <typename Content>
void StateMachine::ApplyAndLogRecord(Content content) {
  proto::LogRecordHeaderT header;
  header.content.Set(std::move(content));
  wal_.ReservePosition();
  failure_.Check(ApplyRecord(header.content));
  wal_.Append({Pack(header)});
}

absl::Status StateMachine::ApplyRecord(const proto::RecordContentUnion& content) {
  if (const auto* opened = content.AsSessionOpened()) {
    if (opened->placement != nullptr && placement_ != *opened->placement) {
      placement_ = *opened->placement;
      groups_.FailAll(Refused("another client lists the server at a different index"));
      sessions_.CloseAllBut(opened->client);
    }
    sessions_.Open(opened->client, opened->session);
  } else if (const auto* closed = content.AsSessionClosed()) {
    groups_.DropClients({closed->client}, "disconnected before its data had ended");
    leases_.DropClients({closed->client}, "disconnected");
    sessions_.Close(closed->client);
  } else if (const auto* lost = content.AsClientsLost()) {
    groups_.DropClients(lost->clients, lost->reason);
    leases_.DropClients(lost->clients, lost->reason);
  } else if (const auto* given_up = content.AsLeaseGivenUp()) {
    leases_.GiveUp(given_up->pass_id);
  } else if (const auto* forgotten = content.AsGroupsForgotten()) {
    for (const uint64_t group : forgotten->groups) groups_.Forget(group);
  } else if (content.AsShardShrunk() != nullptr && shrink_) {
    PS_RETURN_IF_ERROR(shrink_->ShrinkNextShard(rows_));
    if (shrink_->is_done()) shrink_.reset();
  } else {
    return Invalid("it is of an unknown kind");
  }
  // The requests that the groups hold would wait for steps that are now refused.
  if (!leases_.CheckComplete().ok()) groups_.FailAll(leases_.CheckComplete());
  return absl::OkStatus();
}

void StateMachine::ApplyAndLog(const Change& change) {
  const SharedRequest& request = *change.request;
  wal_.ReservePosition();
  const absl::StatusOr<std::vector<RowPart>> rows = Apply(change);
  if (!rows.ok()) change.reply->SendWhenDurable(rows.status());
  if (!wal_.wants_records()) return;
  proto::ClientChangeT logged;
  logged.client = request.client();
  logged.request = request.StoredHeader(change.sequence);
  logged.refusal = EncodeStatus(rows.status());
  proto::LogRecordHeaderT header;
  header.content.Set(std::move(logged));
  LogRecord record = rows.ok() ? request.StoredArrays(*rows) : Frames();
  record.insert(record.begin(), Pack(header));
  wal_.Append(std::move(record));
}

absl::Status StateMachine::Replay(LogRecord record) {
  PS_ASSIGN_OR_RETURN(auto header, Unpack<proto::LogRecordHeaderT>(record[0], "it"));
  return Replay(header, std::move(record));
}

absl::Status StateMachine::ApplyFromPrimary(proto::LogRecordHeaderT header, LogRecord record) {
  wal_.ReservePosition();
  PS_RETURN_IF_ERROR(Replay(header, record));
  wal_.Append(std::move(record));
  return absl::OkStatus();
}

absl::Status StateMachine::Replay(proto::LogRecordHeaderT& header, LogRecord record) {
  record.erase(record.begin());
  is_replaying_ = true;
  proto::ClientChangeT* logged = header.content.AsClientChange();
  const absl::Status status = logged != nullptr && logged->request != nullptr
                                  ? ReplayChange(*logged, std::move(record))
                                  : ApplyRecord(header.content);
  is_replaying_ = false;
  return status.ok() ? failure_.status() : status;
}

absl::Status StateMachine::ReplayChange(proto::ClientChangeT& logged, Frames arrays) {
  PS_ASSIGN_OR_RETURN(DuplicateWindow * changes,
                      sessions_.Find(logged.client, logged.request->session));
  const uint64_t sequence = logged.request->sequence;
  const auto request =
      std::make_shared<SharedRequest>(logged.client, std::move(*logged.request), std::move(arrays));
  PS_RETURN_IF_ERROR(changes->Receive(request, sequence).status());
  const std::optional<Change> change = changes->TakeNext();
  if (!change) return Invalid("it is not its client's next change");
  if (logged.refusal == nullptr) return Apply(*change).status();
  change->reply->SendWhenDurable(DecodeStatus(logged.refusal));
  return absl::OkStatus();
}

proto::SnapshotT StateMachine::Encode() const {
  proto::SnapshotT snapshot;
  snapshot.tables = tables_.Encode();
  snapshot.sessions = sessions_.Encode();
  groups_.Encode(snapshot);
  leases_.Encode(snapshot);
  if (shrink_) snapshot.shrink = shrink_->Encode();
  return snapshot;
}

absl::Status StateMachine::RestoreClients(const proto::SnapshotT& snapshot) {
  if (snapshot.tables->placement != nullptr) placement_ = *snapshot.tables->placement;
  leases_.Restore(snapshot);
  for (const auto& session : snapshot.sessions) sessions_.Restore(*session);
  groups_.Restore(snapshot);
  for (const auto& group : snapshot.groups) {
    for (const auto& trainer : group->trainers) {
      if (trainer->held.empty()) continue;
      Frames frames;
      for (const auto& frame : trainer->held)
        frames.push_back(Buffer::CopyOf<uint8_t>(frame->bytes));
      PS_ASSIGN_OR_RETURN(auto request, Unpack<proto::TableRequestT>(frames[0], "a held push"));
      if (request.operation.AsPush() == nullptr) return Invalid("a held push is malformed");
      frames.erase(frames.begin());
      const Change change = RestoreChange(trainer->client, std::move(request), std::move(frames));
      PS_RETURN_IF_ERROR(Apply(change).status());
    }
  }
  if (const auto& stored = snapshot.shrink; stored != nullptr && stored->request != nullptr) {
    Change change = RestoreChange(stored->client, *stored->request, {});
    PS_ASSIGN_OR_RETURN(shrink_, SlicedShrink::Restore(tables_, std::move(change), *stored));
  }
  return absl::OkStatus();
}

Change StateMachine::RestoreChange(uint64_t client, proto::TableRequestT request, Frames arrays) {
  const uint64_t sequence = request.sequence;
  const absl::StatusOr<DuplicateWindow*> changes = sessions_.Find(client, request.session);
  std::shared_ptr<CachedReply> reply = changes.ok() ? (*changes)->ResetReply(sequence) : nullptr;
  // A shrink goes on even if its client has gone.
  if (reply == nullptr) reply = std::make_shared<CachedReply>(wal_);
  return Change{std::make_shared<SharedRequest>(client, std::move(request), std::move(arrays)),
                sequence, reply};
}

void StateMachine::AbandonRequests(const absl::Status& reason) {
  // The log outlasts a load that fails, and must not apply what a client was told has failed.
  if (wal_.wants_records()) {
    FinishShrink();
    const std::vector<uint64_t> trainers = groups_.ActiveClients();
    if (!trainers.empty()) {
      ApplyAndLogRecord(proto::ClientsLostT{
          .clients = trainers, .reason = absl::StrCat("was stopped, as ", reason.message())});
    }
  }
  groups_.FailAll(reason);
  if (shrink_) std::exchange(shrink_, std::nullopt)->Abandon(reason);
}

absl::Status StateMachine::CheckUsable() const {
  if (tables_.last_load.failure.empty()) return leases_.CheckComplete();
  return Refused("it has no tables, as ", tables_.last_load.failure, ". Load a checkpoint.");
}

void StateMachine::CountTraffic(std::span<const RowPart> parts, uint64_t Traffic::* counter) {
  if (is_replaying_) return;
  for (const RowPart& part : parts) {
    tables_.traffic[part.table->spec().name].*counter += part.keys.As<Key>().size();
  }
}

absl::Status StateMachine::CheckNotLeased(std::span<const RowPart> parts) const {
  for (const RowPart& part : parts) {
    PS_RETURN_IF_ERROR(leases_.CheckNotLeased(part.table->spec().name));
  }
  return absl::OkStatus();
}

void StateMachine::NoteChanges(std::span<const RowPart> parts) {
  for (const RowPart& part : parts) {
    if (part.keys.size() > 0) leases_.NoteChange(part.table->spec().name);
  }
}

absl::StatusOr<std::vector<RowPart>> StateMachine::Apply(const Change& change) {
  SharedRequest& request = *change.request;
  const proto::TableOperationUnion& operation = request.operation();
  PS_RETURN_IF_ERROR(request.refusal);
  // A script declares its tables before it can load them. Format 1 also logged the check of a load.
  const bool leads_to_load =
      operation.AsCheckLoad() != nullptr ||
      (operation.AsCreateTable() != nullptr && tables_.last_load.failure.empty());
  if (!leads_to_load) PS_RETURN_IF_ERROR(CheckUsable());
  std::vector<RowPart> parts;
  if (IsChange(operation) && FramesPerPart(operation) > 0) {
    PS_ASSIGN_OR_RETURN(parts, request.RowsOf(tables_));
    PS_RETURN_IF_ERROR(ApplyRows(change, parts));
  } else if (const auto* begin = operation.AsBeginSteps()) {
    PS_RETURN_IF_ERROR(groups_.Begin(request.client(), *begin, *change.reply));
  } else if (const auto* fence = operation.AsFenceSteps()) {
    proto::TableReplyT reply;
    PS_ASSIGN_OR_RETURN(reply.next_step, groups_.Fence(fence->generation));
    change.reply->SendWhenDurable(Message{Pack(reply)});
  } else if (const auto* deletion = operation.AsDeleteRows()) {
    proto::TableReplyT reply;
    PS_ASSIGN_OR_RETURN(reply.deleted_rows, DeleteRows(*deletion, request.arrays()));
    change.reply->SendWhenDurable(Message{Pack(reply)});
  } else if (operation.AsShrink() != nullptr) {
    PS_RETURN_IF_ERROR(BeginShrink(change));
  } else {
    PS_RETURN_IF_ERROR(ApplyAtOnce(request));
    change.reply->SendWhenDurable(Message{});
  }
  return parts;
}

absl::Status StateMachine::ApplyRows(const Change& change, const std::vector<RowPart>& parts) {
  const proto::TableOperationUnion& operation = change.request->operation();
  if (const auto* push = operation.AsPush()) {
    PS_RETURN_IF_ERROR(CheckNotLeased(parts));
    PendingPush pending{{parts, push->samples, push->rounding_seed}, change};
    if (push->group != 0) {
      return groups_.AddPush(change.request->client(), push->group, push->steps,
                             std::move(pending));
    }
    SubmitStep({std::move(pending)});
    return absl::OkStatus();
  }
  if (const auto* insert = operation.AsInsert()) {
    PS_RETURN_IF_ERROR(CheckNotLeased(parts));
    NoteChanges(parts);
    PS_RETURN_IF_ERROR(
        rows_.Insert(parts, insert->overwrites ? OnConflict::kOverwrite : OnConflict::kKeep));
  } else {
    PS_RETURN_IF_ERROR(WriteBack(*operation.AsWriteBack(), parts[0]));
  }
  change.reply->SendWhenDurable(Message{});
  return absl::OkStatus();
}

absl::Status StateMachine::WriteBack(const proto::WriteBackT& write, const RowPart& part) {
  if (write.pass_id == 0) {
    PS_RETURN_IF_ERROR(leases_.CheckNotLeased(write.name));
    leases_.NoteChange(write.name);
  } else {
    PS_RETURN_IF_ERROR(leases_.CheckMayWriteBack(write.pass_id, write.name));
    CountTraffic({&part, 1}, &Traffic::written_back_rows);
  }
  return rows_.WriteBack(part);
}

// No later request can overtake the step, so it is acknowledged before its rows change.
void StateMachine::SubmitStep(std::vector<PendingPush> step) {
  std::vector<PushWork> pushes;
  for (PendingPush& pending : step) {
    CountTraffic(pending.work.parts, &Traffic::pushed_rows);
    NoteChanges(pending.work.parts);
    pushes.push_back(std::move(pending.work));
  }
  rows_.Push(std::move(pushes));
  for (const PendingPush& pending : step) pending.change.reply->SendWhenDurable(Message{});
}

absl::Status StateMachine::ApplyAtOnce(const SharedRequest& request) {
  const proto::TableOperationUnion& operation = request.operation();
  const uint64_t client = request.client();
  if (const auto* create = operation.AsCreateTable()) {
    PS_RETURN_IF_ERROR(CreateTable(*create));
  } else if (const auto* tune = operation.AsTuneTable()) {
    PS_RETURN_IF_ERROR(TuneTable(*tune));
  } else if (const auto* drop = operation.AsDropTable()) {
    PS_RETURN_IF_ERROR(DropTable(drop->name));
  } else if (const auto* reset = operation.AsResetTable()) {
    PS_RETURN_IF_ERROR(ResetTable(*reset));
  } else if (const auto* seed = operation.AsSetSeed()) {
    PS_RETURN_IF_ERROR(SetSeed(*seed));
  } else if (const auto* end = operation.AsEndSteps()) {
    PS_RETURN_IF_ERROR(groups_.End(client, end->group));
  } else if (const auto* lease = operation.AsLease()) {
    PS_RETURN_IF_ERROR(Lease(client, *lease));
  } else if (const auto* writing = operation.AsBeginWriteBack()) {
    PS_RETURN_IF_ERROR(leases_.BeginWriteBack(writing->pass_id, client));
  } else if (const auto* ending = operation.AsEndLease()) {
    PS_RETURN_IF_ERROR(leases_.End(ending->pass_id, client));
  } else if (const auto* owner = operation.AsSetOwner()) {
    tables_.last_load.owner = owner->owner;
  } else if (const auto* date = operation.AsSetDate()) {
    const auto paused = rows_.Pause();
    tables_.SetDate(date->day);
  } else if (const auto* save = operation.AsBeginSave(); save != nullptr && is_replaying_) {
    const auto paused = rows_.Pause();
    tables_.MarkSave(save->id);
  } else if (save != nullptr) {
    PS_RETURN_IF_ERROR(leases_.CheckMaySave());
    PS_RETURN_IF_ERROR(checkpoints_.BeginSave(*save));
  } else if (operation.AsLoad() != nullptr) {
    // The server replaces its partitions for a load. One that gets here has failed, and a crash has
    // kept the refusal from this partition.
    return absl::UnavailableError("a load was interrupted. Load the checkpoint again.");
  } else if (operation.AsCheckLoad() == nullptr) {
    return absl::UnimplementedError("this server does not know the request");
  }
  return absl::OkStatus();
}

absl::Status StateMachine::CreateTable(const proto::CreateTableT& create) {
  PS_ASSIGN_OR_RETURN(TableSpec spec, DecodeSpec(create.spec.get()));
  if (const auto table = tables_.Find(spec.name); table.ok()) {
    if (create.takes_any_seed) spec.initializer.seed = (*table)->spec().initializer.seed;
    return (*table)->spec().CheckAttach(spec);
  }
  if (!is_replaying_ && tables_.size() >= options_.max_tables) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "cannot create table ", Quoted(spec.name), ": a server holds at most ",
        Counted(options_.max_tables, "table"), ". Let features of one dim share a table."));
  }
  if (!is_replaying_) PS_RETURN_IF_ERROR(CheckTableCount(options_, tables_.size() + 1));
  if (!create.only_checks) tables_.Add(spec);
  return absl::OkStatus();
}

absl::Status StateMachine::TuneTable(const proto::TuneTableT& tune) {
  PS_ASSIGN_OR_RETURN(const TableSpec spec, DecodeSpec(tune.spec.get()));
  PS_ASSIGN_OR_RETURN(Table * table, tables_.Find(spec.name));
  PS_RETURN_IF_ERROR(table->spec().CheckTune(spec));
  const auto paused = rows_.Pause();
  table->Tune(spec);
  return absl::OkStatus();
}

absl::StatusOr<Table*> StateMachine::FindExclusive(const std::string& name) {
  PS_ASSIGN_OR_RETURN(Table * table, tables_.Find(name));
  if (table->spec().is_dense()) return Invalid("table ", Quoted(name), " is dense");
  PS_RETURN_IF_ERROR(leases_.CheckNotLeased(name));
  leases_.NoteChange(name);
  rows_.Quiesce();
  return table;
}

absl::StatusOr<uint64_t> StateMachine::DeleteRows(const proto::DeleteRowsT& deletion,
                                                  const Frames& arrays) {
  if (arrays.size() != 1 || arrays[0].size() % sizeof(Key) != 0) {
    return Invalid("a deletion needs one frame of keys");
  }
  PS_ASSIGN_OR_RETURN(Table * table, FindExclusive(deletion.name));
  std::vector<Key> keys(arrays[0].As<Key>().begin(), arrays[0].As<Key>().end());
  std::ranges::sort(keys);
  std::set<uint32_t> shards;
  for (const Key key : keys) shards.insert(ShardOf(key));
  const auto is_listed = [&](Key key) { return std::ranges::binary_search(keys, key); };
  const uint64_t rows_before = table->entry_counts().rows;
  for (const uint32_t shard : shards) {
    if (!tables_.shards().contains(shard)) continue;
    PS_RETURN_IF_ERROR(rows_.Sweep([&] { return table->DeleteIf(is_listed, {shard, shard + 1}); }));
  }
  return rows_before - table->entry_counts().rows;
}

absl::Status StateMachine::DropTable(const std::string& name) {
  const Table* table = tables_.Find(name).value_or(nullptr);
  // So a drop that has reached only some servers can be repeated.
  if (table == nullptr) return absl::OkStatus();
  PS_RETURN_IF_ERROR(leases_.CheckNotLeased(name));
  leases_.NoteChange(name);
  groups_.Recheck([&](const PushWork& push) {
    if (std::ranges::count(push.parts, table, &RowPart::table) == 0) return absl::OkStatus();
    return Refused("table ", Quoted(name), " was dropped during a step");
  });
  rows_.Quiesce();
  const absl::Status status = tables_.Drop(name);
  failure_.Check(status);
  return status;
}

absl::Status StateMachine::ResetTable(const proto::ResetTableT& reset) {
  PS_ASSIGN_OR_RETURN(const TableSpec spec, DecodeSpec(reset.spec.get()));
  PS_ASSIGN_OR_RETURN(const Table* table, FindExclusive(spec.name));
  if (spec.dim != table->spec().dim || spec.is_dense()) return table->spec().CheckAttach(spec);
  const absl::Status status = tables_.Reset(spec);
  failure_.Check(status);
  return status;
}

absl::Status StateMachine::SetSeed(const proto::SetSeedT& seed) {
  PS_ASSIGN_OR_RETURN(Table * table, FindExclusive(seed.name));
  table->SetSeed(seed.seed);
  return absl::OkStatus();
}

absl::Status StateMachine::BeginShrink(const Change& change) {
  const std::string& name = change.request->operation().AsShrink()->name;
  PS_ASSIGN_OR_RETURN(SlicedShrink shrink, SlicedShrink::Begin(tables_, change));
  PS_RETURN_IF_ERROR(leases_.CheckNotLeased(name));
  leases_.NoteChange(name);
  shrink_ = std::move(shrink);
  return absl::OkStatus();
}

absl::Status StateMachine::Lease(uint64_t client, const proto::LeaseT& lease) {
  std::vector<std::string> names;
  for (const auto& encoded : lease.tables) {
    PS_ASSIGN_OR_RETURN(const TableSpec spec, DecodeSpec(encoded.get()));
    PS_ASSIGN_OR_RETURN(const Table* table, tables_.Find(spec.name));
    PS_RETURN_IF_ERROR(table->spec().CheckAttach(spec));
    names.push_back(spec.name);
  }
  PS_RETURN_IF_ERROR(leases_.Grant(lease.pass_id, client, std::move(names), is_replaying_));
  // A sync push that is held would be applied in mid-pass, and then overwritten.
  groups_.Recheck([this](const PushWork& push) { return CheckNotLeased(push.parts); });
  return absl::OkStatus();
}

}  // namespace parashard
