#include "server/partition_set/migration.h"

#include <utility>
#include <vector>

#include "checkpoint/part.h"
#include "communicator/client/operations.h"
#include "table/frozen_table.h"

namespace parashard {
namespace {

absl::StatusOr<proto::PartT> WritePart(FileSystem& files, const std::string& draft, size_t index,
                                       FrozenTable& table, ShardRange shards) {
  const size_t row_size = table.spec().row_size();
  PS_ASSIGN_OR_RETURN(const auto writer, PartWriter::Create(files, draft, index, row_size, shards));
  EntryCounts counts;
  for (uint32_t shard = shards.begin; shard < shards.end; ++shard) {
    EntryList entries(row_size);
    PS_RETURN_IF_ERROR(ForEach(*table.Read(shard, table.Take(shard)), [&](const Entry& entry) {
      ++(entries.Append(entry).kind == EntryKind::kRow ? counts.rows : counts.candidates);
      return absl::OkStatus();
    }));
    PS_RETURN_IF_ERROR(writer->AppendAll(shard, entries));
  }
  PS_ASSIGN_OR_RETURN(proto::PartT part, writer->Finish());
  part.table_rows = counts.rows;
  part.table_candidates = counts.candidates;
  return part;
}

void KeepDeletionsIn(ShardRange shards, proto::StoredTableT& table) {
  size_t kept = 0;
  for (size_t i = 0; i < table.deleted_keys.size(); ++i) {
    if (!shards.contains(ShardOf(table.deleted_keys[i]))) continue;
    table.deleted_keys[kept] = table.deleted_keys[i];
    table.deleted_in[kept++] = table.deleted_in[i];
  }
  table.deleted_keys.resize(kept);
  table.deleted_in.resize(kept);
}

absl::Status WritePartition(FileSystem& files, const StateMachine& whole,
                            std::vector<FrozenTable>& tables, ShardRange shards,
                            PartitionFolder& folder) {
  proto::SnapshotT snapshot = whole.Encode();
  snapshot.sessions.clear();
  snapshot.groups.clear();
  PS_RETURN_IF_ERROR(folder.NextLogFile(snapshot.position).status());
  snapshot.number = folder.last_log();
  const std::string draft = folder.DraftPath(snapshot.number);
  PS_RETURN_IF_ERROR(files.CreateFolder(draft).status());
  for (size_t index = 0; index < tables.size(); ++index) {
    snapshot.tables->tables[index]->has_spilled = false;
    KeepDeletionsIn(shards, *snapshot.tables->tables[index]);
    PS_ASSIGN_OR_RETURN(proto::PartT part, WritePart(files, draft, index, tables[index], shards));
    snapshot.parts.push_back(std::make_unique<proto::PartT>(std::move(part)));
  }
  return folder.CommitSnapshot(std::move(snapshot));
}

}  // namespace

absl::Status MigrateFormat1(FileSystem& files, StateMachine& whole, ServerFolder& folder) {
  // A server that no client had reached has no place yet, and no tables.
  const proto::OpenSessionT placement = whole.format_1_placement().value_or(
      proto::OpenSessionT{.map_version = ShardMap::kVersion, .server_count = 1});
  PS_ASSIGN_OR_RETURN(const ShardRange server, ShardsAt(placement));
  // This ends the leases too, and marks the tables incomplete if one was writing back.
  whole.DropSilent([](uint64_t) { return true; }, "was stopped for an upgrade");
  std::vector<FrozenTable> tables;
  for (Table& table : whole.tables().all()) tables.emplace_back(table, SnapshotKind::kSave);
  const uint64_t set = folder.NewSet();
  std::vector<uint32_t> ids;
  for (uint32_t index = 0; index < PartitionShards::CountIn(server); ++index) {
    const ShardRange shards = PartitionShards::At(server, index).own;
    PS_ASSIGN_OR_RETURN(const auto partition, folder.CreatePartition(set, shards));
    ids.push_back(ShardMap::PartitionId(placement.server_index, index));
    PS_RETURN_IF_ERROR(WritePartition(files, whole, tables, shards, *partition));
  }
  PS_RETURN_IF_ERROR(folder.Commit(placement, set, ids, /*cluster=*/0));
  return folder.RemoveUnused();
}

}  // namespace parashard
