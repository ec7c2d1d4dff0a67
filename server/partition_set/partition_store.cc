#include "server/partition_set/partition_store.h"

#include <algorithm>
#include <utility>

#include "common/concurrency/thread_pool.h"
#include "communicator/client/operations.h"
#include "server/partition/snapshot.h"
#include "server/partition_set/migration.h"
#include "server/partition_set/partition_threads.h"

namespace parashard {

size_t ThreadCount(const ServerOptions& options) {
  return std::clamp<int>(options.worker_threads, 1, kMaxPartitions);
}

PartitionStore::PartitionStore(const Runtime& runtime, const ServerOptions& options,
                               ServerFolder* folder, Cancellation& failure,
                               std::function<void()> wake)
    : runtime_(runtime),
      options_(options),
      folder_(folder),
      failure_(failure),
      spill_(options, folder, runtime.log, failure),
      turn_{.wake = std::move(wake)},
      writers_(1 + 2 * ThreadCount(options)) {
  std::ranges::generate(writers_, options_.new_executor);
}

std::unique_ptr<Partition> PartitionStore::New(uint32_t id, PartitionShards shards,
                                               std::unique_ptr<PartitionFolder> folder) {
  const size_t thread = PartitionThreads::OwnerOf(id, ThreadCount(options_));
  const auto own = std::span(writers_).subspan(1 + 2 * thread);
  const PartitionContext context{options_,       runtime_.files, spill_,  failure_,
                                 server_shards_, *writers_[0],   *own[0], *own[1]};
  return std::make_unique<Partition>(context, runtime_.log, turn_, shards, std::move(folder));
}

absl::Status PartitionStore::Prepare() {
  if (!has_log()) return absl::OkStatus();
  if (auto format_1 = folder_->OpenFormat1()) PS_RETURN_IF_ERROR(Migrate(std::move(format_1)));
  if (const std::optional<proto::OpenSessionT> placement = folder_->placement()) {
    PS_RETURN_IF_ERROR(At(folder_->path(), ShardsAt(*placement).status()));
    Place(*placement, folder_->cluster());
  }
  if (cluster_ != 0 && !options_.cluster) {
    return Refused(
        folder_->path(),
        " holds replicas of a cluster. Start the server with the coordinator and the "
        "replicas that it had, or load a checkpoint into a server with an empty folder.");
  }
  return absl::OkStatus();
}

absl::Status PartitionStore::Migrate(std::unique_ptr<PartitionFolder> format_1) {
  runtime_.log(absl::StrCat("upgrading the format of ", folder_->path()));
  auto whole = New(0, PartitionShards(), std::move(format_1));
  PS_RETURN_IF_ERROR(whole->storage()->RecoverFormat1());
  PS_RETURN_IF_ERROR(folder_->RemoveUnused());
  const absl::Status migrated = MigrateFormat1(runtime_.files, whole->state(), *folder_);
  // Its own code would be taken for a folder that is beyond repair.
  if (!migrated.ok()) return Refused("cannot upgrade ", folder_->path(), ": ", migrated.message());
  return Close(std::move(whole));
}

void PartitionStore::Place(const proto::OpenSessionT& placement, uint64_t cluster) {
  placement_ = placement;
  cluster_ = cluster;
}

void PartitionStore::ShareBudgetAmong(std::span<const uint32_t> ids) {
  uint32_t shards = 0;
  for (const uint32_t id : ids) shards += ranges().ShardsOfPartition(id).own.size();
  server_shards_ = shards;
}

std::vector<uint32_t> PartitionStore::stored() const {
  return has_log() ? folder_->partitions() : std::vector<uint32_t>();
}

absl::StatusOr<PartitionStore::Partitions> PartitionStore::Open(std::span<const uint32_t> ids,
                                                                bool drops_damaged,
                                                                uint64_t& records) {
  Partitions opened;
  for (const uint32_t id : ids) opened[id] = nullptr;
  std::atomic<uint64_t> replayed = 0;
  const auto recover = [&](uint32_t id) -> absl::Status {
    PS_ASSIGN_OR_RETURN(auto folder, folder_->OpenPartition(id));
    opened.at(id) = New(id, ranges().ShardsOfPartition(id), std::move(folder));
    PS_ASSIGN_OR_RETURN(const uint64_t count, opened.at(id)->storage()->Recover());
    replayed += count;
    return absl::OkStatus();
  };
  PS_RETURN_IF_ERROR(ForEachInParallel(ids.size(), options_.loading_threads, [&](size_t index) {
    absl::Status status = recover(ids[index]);
    const bool is_damaged = absl::IsDataLoss(status) || absl::IsNotFound(status);
    if (!is_damaged || !drops_damaged || !failure_.status().ok()) return status;
    runtime_.log(absl::StrCat(status.message(), ". The server goes on without that replica."));
    if (auto& partition = opened.at(ids[index])) PS_RETURN_IF_ERROR(Close(std::move(partition)));
    return absl::OkStatus();
  }));
  records += replayed;
  std::erase_if(opened, [](const auto& entry) { return entry.second == nullptr; });
  return opened;
}

absl::StatusOr<PartitionStore::Partitions> PartitionStore::Create(std::span<const uint32_t> ids,
                                                                  const Fill& fill) {
  const uint64_t set = has_log() ? folder_->NewSet() : 0;
  Partitions created;
  for (const uint32_t id : ids) created[id] = nullptr;
  absl::Status filled =
      ForEachInParallel(ids.size(), options_.loading_threads, [&](size_t index) -> absl::Status {
        const uint32_t id = ids[index];
        const PartitionShards shards = ranges().ShardsOfPartition(id);
        std::unique_ptr<PartitionFolder> folder;
        if (has_log()) {
          PS_ASSIGN_OR_RETURN(folder, folder_->CreatePartition(set, shards.own));
        }
        Partition& partition = *(created.at(id) = New(id, shards, std::move(folder)));
        if (fill) PS_RETURN_IF_ERROR(fill(id, partition.state()));
        if (!has_log()) return absl::OkStatus();
        return fill ? partition.storage()->TakeSnapshot()
                    : partition.storage()->OpenLog(/*position=*/0);
      });
  if (!filled.ok()) {
    for (auto& [id, partition] : created) {
      if (partition != nullptr) failure_.Check(Close(std::move(partition)));
    }
    if (has_log()) folder_->RemoveSet(set).IgnoreError();
    return filled;
  }
  // After an error here, the folder may have either set.
  if (has_log()) failure_.Check(folder_->Commit(*placement_, set, ids, cluster_));
  PS_RETURN_IF_ERROR(failure_.status());
  return created;
}

absl::StatusOr<PartitionStore::Incoming> PartitionStore::BeginCopy(uint32_t id) {
  Incoming incoming;
  if (has_log()) {
    incoming.set = folder_->NewSet();
    PS_ASSIGN_OR_RETURN(incoming.folder,
                        folder_->CreatePartition(incoming.set, ranges().ShardsOfPartition(id).own));
    incoming.path = incoming.folder->DraftPath(1);
  } else {
    PS_ASSIGN_OR_RETURN(incoming.path, ScratchPath());
  }
  return incoming;
}

absl::StatusOr<std::unique_ptr<Partition>> PartitionStore::FinishCopy(uint32_t id,
                                                                      Incoming incoming,
                                                                      proto::SnapshotT snapshot) {
  PartitionFolder* folder = incoming.folder.get();
  auto partition = New(id, ranges().ShardsOfPartition(id), std::move(incoming.folder));
  const auto restore = [&] {
    if (folder == nullptr) {
      partition->state().wal().SwitchTo(nullptr, snapshot.position);
      return RestoreSnapshot(partition->context(), partition->state(), incoming.path, snapshot);
    }
    PS_RETURN_IF_ERROR(folder->NextLogFile(snapshot.position).status());
    snapshot.number = folder->last_log();
    PS_RETURN_IF_ERROR(folder->CommitSnapshot(std::move(snapshot)));
    return partition->storage()->Recover().status();
  };
  const absl::Status restored = restore();
  if (restored.ok() && folder != nullptr) {
    failure_.Check(folder_->Commit(*placement_, incoming.set, {&id, 1}, cluster_));
  } else {
    if (!restored.ok()) failure_.Check(Close(std::move(partition)));
    AbandonCopy(incoming);
  }
  PS_RETURN_IF_ERROR(restored);
  PS_RETURN_IF_ERROR(failure_.status());
  return partition;
}

void PartitionStore::AbandonCopy(const Incoming& incoming) {
  (has_log() ? folder_->RemoveSet(incoming.set) : runtime_.files.Remove(incoming.path))
      .IgnoreError();
}

absl::Status PartitionStore::Close(std::unique_ptr<Partition> partition) {
  StateMachine& state = partition->state();
  const ShardRange shards = state.tables().shards();
  state.rows().writer(SnapshotKind::kSave).Finish();
  state.wal().Flush();
  partition.reset();
  return spill_.Remove(runtime_.files, shards);
}

absl::Status PartitionStore::Remove(uint32_t id) {
  return has_log() ? folder_->RemovePartition(id) : absl::OkStatus();
}

}  // namespace parashard
