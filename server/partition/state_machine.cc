#include "server/partition/state_machine.h"

#include <algorithm>
#include <utility>

#include "common/flat.h"
#include "common/random.h"
#include "common/text.h"
#include "server/partition/row_checks.h"
#include "server/partition/stored_status.h"
#include "table/spec_codec.h"

namespace parashard {

StateMachine::StateMachine(const ServerOptions& options, FileSystem& files, SpillOpener& spill,
                           Cancellation& failure)
    : options_(options),
      failure_(failure),
      wal_(options.storage.effective_durability() == Durability::kFsync ? options.new_executor()
                                                                        : nullptr,
           failure),
      groups_([this](std::vector<PendingPush> step) { SubmitStep(std::move(step)); }),
      rows_(options, files, tables_, spill, failure),
      checkpoints_(files, options, tables_, rows_, wal_) {}

absl::StatusOr<uint64_t> StateMachine::OpenSession(uint64_t client,
                                                   const proto::OpenSessionT& placement) {
  if (!tables_.HasPlacement(placement)) {
    PS_RETURN_IF_ERROR(tables_.CheckPlacement(placement));
  } else if (const uint64_t id = sessions_.IdOf(client); id != 0) {
    return id;
  }
  if (sessions_.size() >= options_.max_sessions) CloseSession(sessions_.LeastRecentlyUsed());
  proto::SessionOpenedT opened;
  opened.client = client;
  opened.session = UniqueId();
  opened.placement = std::make_unique<proto::OpenSessionT>(placement);
  ApplyAndLogRecord(std::move(opened));
  return sessions_.IdOf(client);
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

template <typename Content>
void StateMachine::ApplyAndLogRecord(Content content) {
  proto::LogRecordHeaderT header;
  header.content.Set(std::move(content));
  wal_.ReservePosition();
  failure_.Check(ApplyRecord(header.content));
  wal_.Append({Pack(header)});
}

absl::Status StateMachine::ApplyRecord(const proto::RecordContentUnion& content) {
  if (const auto* opened = content.AsSessionOpened();
      opened != nullptr && opened->placement != nullptr) {
    if (!tables_.HasPlacement(*opened->placement)) {
      PS_RETURN_IF_ERROR(tables_.CheckPlacement(*opened->placement));
      rows_.Quiesce();
      tables_.SetPlacement(*opened->placement);
      // They would route keys by the old placement.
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
  } else {
    return Invalid("it is of an unknown kind");
  }
  // The requests that the groups hold would wait for steps that are now refused.
  if (!leases_.CheckComplete().ok()) groups_.FailAll(leases_.CheckComplete());
  return absl::OkStatus();
}

// The worker threads apply a change while its record is written.
void StateMachine::ApplyAndLog(uint64_t client, Change change) {
  wal_.ReservePosition();
  const absl::Status status = Apply(client, change);
  LogChange(client, std::move(change), status);
}

void StateMachine::RefuseAndLog(uint64_t client, Change change, const absl::Status& refusal) {
  wal_.ReservePosition();
  LogChange(client, std::move(change), refusal);
}

void StateMachine::LogChange(uint64_t client, Change change, const absl::Status& refusal) {
  if (!refusal.ok()) change.reply->SendWhenDurable(refusal);
  if (!wal_.is_open()) return;
  proto::ClientChangeT logged;
  logged.client = client;
  logged.request = std::make_unique<proto::TableRequestT>(std::move(change.request));
  logged.refusal = EncodeStatus(refusal);
  proto::LogRecordHeaderT header;
  header.content.Set(std::move(logged));
  LogRecord record = {Pack(header)};
  if (refusal.ok()) record.insert(record.end(), change.arrays.begin(), change.arrays.end());
  wal_.Append(record);
}

absl::Status StateMachine::Replay(LogRecord record) {
  PS_ASSIGN_OR_RETURN(auto header, Unpack<proto::LogRecordHeaderT>(record[0], "it"));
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
  PS_RETURN_IF_ERROR(changes->Receive(std::move(*logged.request), std::move(arrays)).status());
  const std::optional<Change> change = changes->TakeNext();
  if (!change) return Invalid("it is not its client's next change");
  if (logged.refusal == nullptr) return Apply(logged.client, *change);
  change->reply->SendWhenDurable(DecodeStatus(logged.refusal));
  return absl::OkStatus();
}

absl::Status StateMachine::RestoreClients(const proto::SnapshotT& snapshot) {
  leases_.Restore(snapshot);
  for (const auto& session : snapshot.sessions) sessions_.Restore(*session);
  for (const auto& group : snapshot.groups) {
    groups_.Restore(*group);
    for (const auto& trainer : group->trainers) {
      if (trainer->held.empty()) continue;
      Change change;
      for (const auto& frame : trainer->held)
        change.arrays.push_back(Buffer::CopyOf<uint8_t>(frame->bytes));
      PS_ASSIGN_OR_RETURN(change.request,
                          Unpack<proto::TableRequestT>(change.arrays[0], "a held push"));
      change.arrays.erase(change.arrays.begin());
      PS_ASSIGN_OR_RETURN(DuplicateWindow * changes,
                          sessions_.Find(trainer->client, change.request.session));
      change.reply = changes->ResetReply(change.request.sequence);
      if (change.reply == nullptr) return Invalid("a held push is outside its session's window");
      PS_RETURN_IF_ERROR(Apply(trainer->client, change));
    }
  }
  return absl::OkStatus();
}

void StateMachine::Clear(uint64_t client) {
  rows_.Quiesce();
  groups_.FailAll(Refused("a client has replaced the tables by loading a checkpoint"));
  sessions_.CloseAllBut(client);
  leases_ = {};
  tables_.Clear();
}

absl::Status StateMachine::CheckUsable() const {
  if (tables_.last_load.failure.empty()) return leases_.CheckComplete();
  return Refused("it has no tables, as its last load failed (", tables_.last_load.failure,
                 "). Load a checkpoint.");
}

void StateMachine::CountTraffic(std::span<const RowPart> parts, uint64_t Traffic::* counter) {
  if (is_replaying_) return;
  for (const RowPart& part : parts) {
    tables_.TrafficOf(*part.table).*counter += part.keys.As<Key>().size();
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

absl::Status StateMachine::Apply(uint64_t client, const Change& change) {
  const proto::TableOperationUnion& operation = change.request.operation;
  // A script declares its tables before it can load them.
  const bool leads_to_load =
      operation.AsCheckLoad() != nullptr ||
      (operation.AsCreateTable() != nullptr && tables_.last_load.failure.empty());
  if (!leads_to_load) PS_RETURN_IF_ERROR(CheckUsable());
  if (operation.AsPush() != nullptr) return Push(client, change);
  if (operation.AsWriteBack() != nullptr) return WriteBack(change);
  if (const auto* begin = operation.AsBeginSteps())
    return groups_.Begin(client, *begin, *change.reply);
  if (const auto* insert = operation.AsInsert()) {
    PS_ASSIGN_OR_RETURN(auto parts, CheckInsert(tables_, *insert, change.arrays));
    PS_RETURN_IF_ERROR(CheckNotLeased(parts));
    NoteChanges(parts);
    return rows_.Insert(std::move(parts),
                        insert->overwrites ? OnConflict::kOverwrite : OnConflict::kKeep,
                        [reply = change.reply] { reply->SendWhenDurable(Message{}); });
  }
  if (const auto* deletion = operation.AsDeleteRows()) {
    PS_RETURN_IF_ERROR(DeleteRows(*deletion, change.arrays));
    change.reply->SendWhenDurable(Message{});
    return absl::OkStatus();
  }
  PS_ASSIGN_OR_RETURN(Message result, ApplyAtOnce(client, operation));
  change.reply->SendWhenDurable(std::move(result));
  return absl::OkStatus();
}

absl::Status StateMachine::Push(uint64_t client, const Change& change) {
  const proto::PushT& push = *change.request.operation.AsPush();
  PS_ASSIGN_OR_RETURN(PushWork work, CheckPush(tables_, push, change.arrays));
  PS_RETURN_IF_ERROR(CheckNotLeased(work.parts));
  PendingPush pending{std::move(work), change.reply};
  if (push.group == 0) {
    SubmitStep({std::move(pending)});
    return absl::OkStatus();
  }
  pending.request = change.arrays;
  pending.request.insert(pending.request.begin(), Pack(change.request));
  return groups_.AddPush(client, push.group, push.steps, std::move(pending));
}

absl::Status StateMachine::WriteBack(const Change& change) {
  const proto::WriteBackT& write = *change.request.operation.AsWriteBack();
  PS_RETURN_IF_ERROR(write.pass_id == 0 ? leases_.CheckNotLeased(write.name)
                                        : leases_.CheckMayWriteBack(write.pass_id, write.name));
  PS_ASSIGN_OR_RETURN(const RowPart part, CheckWriteBack(tables_, write, change.arrays));
  if (write.pass_id == 0) leases_.NoteChange(write.name);
  PS_RETURN_IF_ERROR(
      rows_.WriteBack(part, [reply = change.reply] { reply->SendWhenDurable(Message{}); }));
  if (write.pass_id != 0) CountTraffic({&part, 1}, &Traffic::written_back_rows);
  return absl::OkStatus();
}

void StateMachine::SubmitStep(std::vector<PendingPush> step) {
  std::vector<PushWork> pushes;
  std::vector<std::shared_ptr<CachedReply>> replies;
  for (PendingPush& pending : step) {
    CountTraffic(pending.work.parts, &Traffic::pushed_rows);
    NoteChanges(pending.work.parts);
    pushes.push_back(std::move(pending.work));
    replies.push_back(pending.reply);
  }
  const auto acknowledge = [replies = std::move(replies)] {
    for (const auto& reply : replies) reply->SendWhenDurable(Message{});
  };
  failure_.Check(rows_.Push(std::move(pushes), acknowledge));
}

absl::StatusOr<Message> StateMachine::ApplyAtOnce(uint64_t client,
                                                  const proto::TableOperationUnion& operation) {
  if (const auto* shrink = operation.AsShrink()) return Shrink(*shrink);
  if (const auto* create = operation.AsCreateTable()) {
    PS_RETURN_IF_ERROR(CreateTable(*create));
  } else if (const auto* tune = operation.AsTuneTable()) {
    PS_RETURN_IF_ERROR(TuneTable(*tune));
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
  } else if (const auto* check = operation.AsCheckLoad()) {
    if (!is_replaying_) PS_RETURN_IF_ERROR(checkpoints_.CheckLoad(*check));
  } else {
    return absl::UnimplementedError("this server does not know the request");
  }
  return Message{};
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
  if (!is_replaying_) PS_RETURN_IF_ERROR(rows_.budget().CheckTableCount(tables_.size() + 1));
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

absl::Status StateMachine::DeleteRows(const proto::DeleteRowsT& deletion, const Frames& arrays) {
  if (arrays.size() != 1 || arrays[0].size() % sizeof(Key) != 0) {
    return Invalid("a deletion needs one frame of keys");
  }
  PS_ASSIGN_OR_RETURN(Table * table, FindExclusive(deletion.name));
  std::vector<Key> keys(arrays[0].As<Key>().begin(), arrays[0].As<Key>().end());
  std::ranges::sort(keys);
  const absl::Status status =
      table->DeleteIf([&](Key key) { return std::ranges::binary_search(keys, key); });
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

absl::StatusOr<Message> StateMachine::Shrink(const proto::ShrinkT& shrink) {
  const ShrinkRule rule{shrink.decay, shrink.miss_weight, shrink.click_weight, shrink.min_score,
                        shrink.max_unseen_days};
  PS_RETURN_IF_ERROR(rule.Validate());
  PS_ASSIGN_OR_RETURN(Table * table, tables_.Find(shrink.name));
  if (table->spec().is_dense()) {
    return Invalid("table ", Quoted(shrink.name), " is dense, and cannot shrink");
  }
  PS_RETURN_IF_ERROR(leases_.CheckNotLeased(shrink.name));
  leases_.NoteChange(shrink.name);
  rows_.Quiesce();
  const absl::StatusOr<uint64_t> deleted = table->Shrink(rule);
  if (!failure_.Check(deleted.status())) return deleted.status();
  proto::TableReplyT reply;
  reply.deleted_rows = *deleted;
  return Message{Pack(reply)};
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
