#include "server/partition/snapshot.h"

#include <memory>
#include <utility>
#include <vector>

#include "checkpoint/format.h"
#include "checkpoint/part.h"
#include "server/spill/pinned.h"
#include "table/frozen_table.h"

namespace parashard {
namespace {

absl::Status RestoreSpill(const PartitionContext& context, TableSet& tables,
                          const std::string& folder, const proto::SnapshotT& snapshot) {
  if (snapshot.spill.empty()) return absl::OkStatus();
  const std::string pinned = folder + "/spill";
  const std::string live = context.spill.PathOf(tables.shards());
  PS_RETURN_IF_ERROR(RestorePinned(context.files, pinned, snapshot.spill, live));
  const std::string place = "restoring " + pinned;
  PS_RETURN_IF_ERROR(At(place, context.spill.Open(tables)));
  // A large spill would take too long. Its blocks are checked as they are read.
  constexpr uint64_t kMaxBytesToVerify = uint64_t{1} << 30;
  uint64_t bytes = 0;
  for (const auto& file : snapshot.spill) bytes += file->size;
  return bytes <= tables.share().Of(kMaxBytesToVerify) ? At(place, tables.spill()->Verify())
                                                       : absl::OkStatus();
}

absl::Status RestoreEntries(FileSystem& files, StateMachine& state, const std::string& folder,
                            const proto::SnapshotT& snapshot) {
  auto next_part = snapshot.parts.begin();
  for (Table& table : state.tables().all()) {
    const proto::PartT& part = **next_part++;
    PS_ASSIGN_OR_RETURN(const PartReader reader,
                        PartReader::Open(files, folder, part, table.spec().row_size()));
    const ShardRange own = state.tables().shards();
    if (part.shard_begin < own.begin || part.shard_end > own.end) {
      return Damaged(folder, "it holds another partition's shards");
    }
    for (uint32_t shard = part.shard_begin; shard < part.shard_end; ++shard) {
      PS_RETURN_IF_ERROR(ForEach(*reader.Read(shard), [&](const Entry& entry) {
        return state.rows().Import(table, entry);
      }));
    }
    table.set_entry_counts({part.table_rows, part.table_candidates});
  }
  return absl::OkStatus();
}

}  // namespace

void WriteSnapshot(FileSystem& files, StateMachine& state, const std::string& folder,
                   std::function<void(absl::StatusOr<proto::SnapshotT>)> on_done) {
  auto paused = state.rows().Pause();
  const auto snapshot = std::make_shared<proto::SnapshotT>(state.Encode());
  snapshot->position = state.wal().next_position();
  TableSet& tables = state.tables();
  std::vector<FrozenTable> frozen;
  Spill* spill = nullptr;
  for (Table& table : tables.all()) {
    frozen.emplace_back(table, SnapshotKind::kRecovery);
    if (table.tiers().has_spilled()) spill = tables.spill();
  }
  paused.unlock();

  // The pin must see the spill as it is now, so nothing is written there until this has run.
  const auto prepare = [&files, folder, spill] {
    PS_RETURN_IF_ERROR(files.CreateFolder(folder).status());
    return spill != nullptr ? spill->Pin(folder + "/spill") : absl::OkStatus();
  };
  const auto finish =
      [&files, folder, spill,
       snapshot](absl::StatusOr<SnapshotWriter::Parts> parts) -> absl::StatusOr<proto::SnapshotT> {
    PS_ASSIGN_OR_RETURN(snapshot->parts, std::move(parts));
    if (spill != nullptr) {
      PS_RETURN_IF_ERROR(SyncPinned(folder + "/spill"));
      PS_ASSIGN_OR_RETURN(snapshot->spill, DescribePinned(files, folder + "/spill"));
    }
    return std::move(*snapshot);
  };
  state.rows()
      .writer(SnapshotKind::kRecovery)
      .Start(std::move(frozen), tables.shards(), folder, prepare,
             [finish, on_done = std::move(on_done)](absl::StatusOr<SnapshotWriter::Parts> parts) {
               on_done(finish(std::move(parts)));
             });
}

absl::Status RestoreSnapshot(const PartitionContext& context, StateMachine& state,
                             const std::string& folder, const proto::SnapshotT& snapshot) {
  const std::string manifest = folder + "/manifest";
  if (snapshot.tables == nullptr || snapshot.tables->tables.size() != snapshot.parts.size()) {
    return Damaged(manifest, "its tables and parts do not match");
  }
  PS_RETURN_IF_ERROR(RestoreSpill(context, state.tables(), folder, snapshot));
  PS_RETURN_IF_ERROR(At(manifest, state.tables().Restore(*snapshot.tables)));
  PS_RETURN_IF_ERROR(RestoreEntries(context.files, state, folder, snapshot));
  return At(manifest, state.RestoreClients(snapshot));
}

}  // namespace parashard
