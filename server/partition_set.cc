#include "server/partition_set.h"

#include <algorithm>
#include <span>
#include <utility>

#include "common/concurrency/thread_pool.h"
#include "common/random.h"
#include "common/text.h"
#include "communicator/client/operations.h"
#include "server/migration.h"

namespace parashard {

size_t ThreadCount(const ServerOptions& options) {
  return std::clamp<int>(options.worker_threads, 1, kMaxPartitions);
}

PartitionSet::PartitionSet(const Runtime& runtime, const ServerOptions& options,
                           ServerFolder* folder, Cancellation& failure, std::function<void()> wake)
    : runtime_(runtime),
      options_(options),
      folder_(folder),
      failure_(failure),
      spill_(options, folder, runtime.log, failure),
      turn_{.wake = std::move(wake)},
      writers_(1 + 2 * ThreadCount(options)) {
  std::ranges::generate(writers_, options_.new_executor);
}

PartitionSet::~PartitionSet() {
  StopBackgroundWork();
  for (const auto& partition : partitions_) {
    if (partition != nullptr && has_log() && failure_.status().ok())
      partition->storage()->SealLog();
  }
}

bool PartitionSet::has_tables() const {
  return std::ranges::any_of(partitions_,
                             [](const auto& one) { return one->state().tables().size() > 0; });
}

std::unique_ptr<Partition> PartitionSet::NewPartition(size_t index, PartitionShards shards,
                                                      std::unique_ptr<PartitionFolder> folder) {
  const auto own = std::span(writers_).subspan(1 + 2 * ThreadOf(index, ThreadCount(options_)));
  const PartitionContext context{options_,     runtime_.files, spill_, failure_,
                                 *writers_[0], *own[0],        *own[1]};
  return std::make_unique<Partition>(context, runtime_.log, turn_, shards, std::move(folder));
}

absl::Status PartitionSet::ForAll(ShardRange server,
                                  absl::FunctionRef<absl::Status(uint32_t)> work) const {
  return ForEachInParallel(PartitionShards::CountIn(server), options_.loading_threads, work);
}

absl::Status PartitionSet::Recover() {
  if (has_log()) {
    const Seconds start = runtime_.clock.Now();
    if (auto format_1 = folder_->OpenFormat1()) PS_RETURN_IF_ERROR(Migrate(std::move(format_1)));
    PS_ASSIGN_OR_RETURN(const uint64_t records, OpenStored());
    uint64_t rows = 0;
    for (const auto& partition : partitions_) {
      for (const Table& table : partition->state().tables().all())
        rows += table.entry_counts().rows;
    }
    if (has_tables()) {
      runtime_.log(absl::StrCat("recovered ", Counted(rows, "row"), " from ", folder_->path(),
                                " in ", FormatSeconds(runtime_.clock.Now() - start), ", replaying ",
                                Counted(records, "record")));
    }
  }
  if (!options_.preload) return absl::OkStatus();
  const std::string& version = options_.preload->folder;
  if (has_tables()) {
    runtime_.log(absl::StrCat("the recovered tables are kept, so ", version, " is not loaded"));
    return absl::OkStatus();
  }
  const absl::Status loaded = LoadAtStart(*options_.preload);
  // Its own code would be taken for a fault of the server's folder.
  return loaded.ok() ? loaded : Invalid("cannot load ", version, ": ", loaded.message());
}

absl::Status PartitionSet::Migrate(std::unique_ptr<PartitionFolder> format_1) {
  runtime_.log(absl::StrCat("upgrading the format of ", folder_->path()));
  {
    const auto whole = NewPartition(0, PartitionShards(), std::move(format_1));
    PS_RETURN_IF_ERROR(whole->storage()->RecoverFormat1());
    PS_RETURN_IF_ERROR(folder_->RemoveUnused());
    const absl::Status migrated = MigrateFormat1(runtime_.files, whole->state(), *folder_);
    // Its own code would be taken for a folder that is beyond repair.
    if (!migrated.ok())
      return Refused("cannot upgrade ", folder_->path(), ": ", migrated.message());
  }
  return spill_.RemoveAll(runtime_.files);
}

absl::StatusOr<uint64_t> PartitionSet::OpenStored() {
  if (folder_->placement() == nullptr) return 0;
  placement_ = *folder_->placement();
  PS_ASSIGN_OR_RETURN(const ShardRange server, At(folder_->path(), ShardsAt(*placement_)));
  partitions_.resize(PartitionShards::CountIn(server));
  std::atomic<uint64_t> records = 0;
  PS_RETURN_IF_ERROR(ForAll(server, [&](uint32_t index) -> absl::Status {
    const PartitionShards shards = PartitionShards::At(server, index);
    PS_ASSIGN_OR_RETURN(auto folder, folder_->OpenPartition(shards.own));
    partitions_[index] = NewPartition(index, shards, std::move(folder));
    PS_ASSIGN_OR_RETURN(const uint64_t replayed, partitions_[index]->storage()->Recover());
    records += replayed;
    return absl::OkStatus();
  }));
  PS_RETURN_IF_ERROR(folder_->RemoveUnused());
  PS_RETURN_IF_ERROR(FinishCreatingTables());
  return records.load();
}

absl::Status PartitionSet::FinishCreatingTables() {
  std::map<std::string, TableSpec> specs;
  for (const auto& partition : partitions_) {
    for (const Table& table : partition->state().tables().all())
      specs.try_emplace(table.spec().name, table.spec());
  }
  for (const auto& partition : partitions_) {
    TableSet& tables = partition->state().tables();
    if (tables.size() == specs.size()) continue;
    for (const auto& [name, spec] : specs) {
      if (!tables.Find(name).ok()) tables.Add(spec);
    }
    PS_RETURN_IF_ERROR(partition->storage()->TakeSnapshot());
  }
  return absl::OkStatus();
}

// The servers cannot agree on a random epoch, so they use the version's id.
absl::Status PartitionSet::LoadAtStart(const Preload& preload) {
  PS_ASSIGN_OR_RETURN(const auto newest, CheckpointReader::Open(runtime_.files, preload.folder));
  const uint64_t id = newest.manifest().id;
  PS_ASSIGN_OR_RETURN(const auto checkpoint,
                      OpenCheckpoint(runtime_.files, options_, newest.folder(), id));
  PS_RETURN_IF_ERROR(CheckTableCount(options_, checkpoint.tables().size()));
  PS_RETURN_IF_ERROR(Close(absl::CancelledError()));
  return Create({.map_version = ShardMap::kVersion,
                 .server_index = preload.server_index,
                 .server_count = preload.server_count},
                [&](size_t, StateMachine& state) {
                  state.tables().last_load = {id, checkpoint.folder()};
                  return state.checkpoints().Load(checkpoint);
                });
}

absl::Status PartitionSet::Place(const proto::OpenSessionT& placement) {
  PS_RETURN_IF_ERROR(ShardsAt(placement).status());
  if (has_tables()) {
    return Refused("its tables were made when it was server ", placement_->server_index, " of ",
                   placement_->server_count, ", but this client lists it as server ",
                   placement.server_index, " of ", placement.server_count,
                   ". Give all clients one list of servers, in one order.");
  }
  Fill fill;
  if (!partitions_.empty()) {
    TableSet& tables = partitions_[0]->state().tables();
    fill = [stored = *tables.Encode(), last_load = tables.last_load](size_t, StateMachine& state) {
      absl::Status restored = state.tables().Restore(stored);
      state.tables().last_load = last_load;
      return restored;
    };
  }
  // The other sessions end, as they would route keys by the old placement.
  if (failure_.Check(Close(Refused("another client lists the server at a different index")))) {
    failure_.Check(Create(placement, fill));
  }
  return failure_.status();
}

absl::StatusOr<uint64_t> PartitionSet::OpenSession(uint64_t client,
                                                   const proto::OpenSessionT& placement) {
  if (placement_ != placement) PS_RETURN_IF_ERROR(Place(placement));
  // After a crash, only some may have the session. No client has then been told of it.
  Sessions& first = partitions_[0]->state().sessions();
  const uint64_t known = first.IdOf(client);
  const auto has_it = [&](const auto& one) {
    return one->state().sessions().IdOf(client) == known;
  };
  if (known != 0 && std::ranges::all_of(partitions_, has_it)) return known;
  const bool is_full = known == 0 && first.size() >= options_.max_sessions;
  const uint64_t forgotten = is_full ? first.LeastRecentlyUsed() : 0;
  const uint64_t id = UniqueId();
  for (const auto& partition : partitions_) {
    if (is_full) partition->state().CloseSession(forgotten);
    partition->state().OpenSession(client, id);
  }
  return id;
}

absl::Status PartitionSet::CheckLoad(const proto::CheckLoadT& check, ShardRange server) const {
  PS_ASSIGN_OR_RETURN(const auto checkpoint,
                      OpenCheckpoint(runtime_.files, options_, check.version, check.id));
  const auto go_on = [&](const Entry&) {
    return is_stopping_ ? absl::CancelledError("the server is stopping") : absl::OkStatus();
  };
  PS_RETURN_IF_ERROR(ForAll(server, [&](uint32_t index) {
    for (size_t table = 0; table < checkpoint.tables().size(); ++table) {
      PS_RETURN_IF_ERROR(checkpoint.Read(table, PartitionShards::At(server, index).own, go_on));
    }
    return absl::OkStatus();
  }));
  return CheckTableCount(options_, checkpoint.tables().size());
}

// A load cannot be a log record, as the checkpoint may be gone when the log is replayed.
absl::Status PartitionSet::Load(const SharedRequest& request) {
  const proto::LoadT& load = *request.operation().AsLoad();
  std::optional<CheckpointReader> checkpoint;
  if (!load.version.empty()) {
    PS_ASSIGN_OR_RETURN(checkpoint,
                        OpenCheckpoint(runtime_.files, options_, load.version, load.id));
  }
  const absl::Status replaced = Refused("a client has replaced the tables by loading a checkpoint");
  std::vector<Inheritance> inherited;
  for (const auto& partition : partitions_) {
    StateMachine& state = partition->state();
    state.AbandonRequests(replaced);
    inherited.push_back({state.sessions().EncodeOne(request.client()), state.tables().traffic});
  }
  const auto inherit = [&](size_t index, StateMachine& state, const absl::Status& outcome) {
    proto::StoredSessionT session = inherited[index].session;
    // A change with no stored reply has succeeded.
    if (outcome.ok()) ++session.next_sequence;
    state.sessions().Restore(session);
    state.tables().traffic = inherited[index].traffic;
    state.tables().last_load = {load.epoch, load.owner, std::string(outcome.message())};
    return absl::OkStatus();
  };
  const proto::OpenSessionT placement = *placement_;
  if (!failure_.Check(Close(replaced))) return failure_.status();
  std::atomic<bool> is_unreadable = false;
  absl::Status loaded = Create(placement, [&](size_t index, StateMachine& state) {
    absl::Status read = checkpoint ? state.checkpoints().Load(*checkpoint) : absl::OkStatus();
    if (read.ok()) return inherit(index, state, read);
    is_unreadable = true;
    return read;
  });
  if (!is_unreadable) {
    failure_.Check(loaded);
  } else if (failure_.Check(Close(replaced))) {
    failure_.Check(has_log() ? OpenStored().status()
                             : Create(placement, [&](size_t index, StateMachine& state) {
                                 return inherit(index, state, loaded);
                               }));
  }
  return loaded;
}

void PartitionSet::StopBackgroundWork() {
  for (const auto& writer : writers_) writer->Stop();
}

absl::Status PartitionSet::Close(const absl::Status& reason) {
  for (const auto& partition : partitions_) {
    if (partition == nullptr) continue;
    StateMachine& state = partition->state();
    state.AbandonRequests(reason);
    state.rows().writer(SnapshotKind::kSave).Finish();
    state.wal().Flush();
  }
  StopBackgroundWork();
  partitions_.clear();
  std::ranges::generate(writers_, options_.new_executor);
  turn_.is_taken = false;
  return spill_.RemoveAll(runtime_.files);
}

absl::Status PartitionSet::Create(const proto::OpenSessionT& placement, const Fill& fill) {
  PS_ASSIGN_OR_RETURN(const ShardRange server, ShardsAt(placement));
  if (has_log()) PS_RETURN_IF_ERROR(folder_->RemoveUnused());
  placement_ = placement;
  partitions_.resize(PartitionShards::CountIn(server));
  PS_RETURN_IF_ERROR(ForAll(server, [&](uint32_t index) -> absl::Status {
    const PartitionShards shards = PartitionShards::At(server, index);
    std::unique_ptr<PartitionFolder> folder;
    if (has_log()) {
      PS_ASSIGN_OR_RETURN(folder, folder_->CreatePartition(shards.own));
    }
    Partition& partition = *(partitions_[index] = NewPartition(index, shards, std::move(folder)));
    if (fill) PS_RETURN_IF_ERROR(fill(index, partition.state()));
    if (!has_log()) return absl::OkStatus();
    return fill ? partition.storage()->TakeSnapshot()
                : partition.storage()->OpenLog(/*position=*/0);
  }));
  return has_log() ? folder_->CommitPartitions(placement) : absl::OkStatus();
}

}  // namespace parashard
