#include "checkpoint/weights.h"

#include <algorithm>
#include <utility>

#include "checkpoint/versions.h"
#include "common/os/memory_limit.h"
#include "common/os/temporary_files.h"
#include "common/text.h"
#include "table/row_initializer.h"

namespace parashard {
namespace {

// Keys are spread evenly over the shards.
uint64_t EstimateBytes(const CheckpointReader& version, ShardRange shards) {
  uint64_t bytes = 0;
  for (size_t table = 0; table < version.tables().size(); ++table)
    bytes += version.CountRows(table) * LayeredRows::BytesPerRow(version.tables()[table].dim);
  return bytes / kShardCount * shards.size();
}

}  // namespace

WeightPlacement WeightPlacement::ForOneVersion() { return {MemoryLimit() / 2, TemporaryFolders()}; }

absl::StatusOr<Weights::Ptr> Weights::Read(const CheckpointReader& version, ShardRange shards,
                                           std::span<const Ptr> earlier, const Interrupt& interrupt,
                                           const WeightPlacement& placement) {
  const Weights* ancestor = nullptr;
  size_t newer_count = 1;
  for (; newer_count <= version.depth(); ++newer_count) {
    const auto found = std::ranges::find(earlier, version.manifest(newer_count).id, &Weights::id);
    if (found == earlier.end()) continue;
    ancestor = found->get();
    break;
  }
  auto weights = std::make_shared<Weights>();
  weights->id_ = version.manifest().id;
  weights->number_ = version.manifest().version;
  weights->tables_ = version.tables();
  const bool is_large = EstimateBytes(version, shards) > placement.max_heap_bytes;
  BlockStore store = is_large ? BlockStore::OnDisk(placement.folders) : BlockStore();
  for (size_t table = 0; table < version.tables().size(); ++table) {
    PS_RETURN_IF_ERROR(
        weights->ReadTable(version, table, shards, ancestor, newer_count, store, interrupt));
  }
  return weights;
}

absl::Status Weights::ReadTable(const CheckpointReader& version, size_t table, ShardRange shards,
                                const Weights* ancestor, size_t newer_count, BlockStore& store,
                                const Interrupt& interrupt) {
  const TableSpec& spec = tables_[table];
  std::vector<LayeredRows>& rows = rows_.emplace_back(kShardCount, LayeredRows(spec.dim));
  for (uint32_t shard = shards.begin; ancestor != nullptr && shard < shards.end; ++shard) {
    if (!version.BuildsOnParent(table, shard, newer_count)) continue;
    PS_ASSIGN_OR_RETURN(const size_t index, ancestor->FindTable(spec.name));
    rows[shard] = ancestor->rows_[index][shard];
  }
  LayeredRows::Changes changes;
  const auto end_shard = [&]() -> absl::Status {
    if (changes.keys.empty()) return absl::OkStatus();
    LayeredRows& shard = rows[ShardOf(changes.keys[0])];
    PS_ASSIGN_OR_RETURN(shard, shard.With(std::exchange(changes, {}), store));
    return absl::OkStatus();
  };
  PS_RETURN_IF_ERROR(version.ReadChanges(table, shards, newer_count, [&](const Entry& entry) {
    if (!changes.keys.empty() && ShardOf(entry.key()) != ShardOf(changes.keys[0])) {
      PS_RETURN_IF_ERROR(end_shard());
      if (interrupt) PS_RETURN_IF_ERROR(interrupt());
    }
    // A candidate may have replaced a deleted row.
    changes.Add(entry.key(), entry.kind == EntryKind::kRow ? entry.values() : nullptr, spec.dim);
    return absl::OkStatus();
  }));
  return end_shard();
}

absl::StatusOr<size_t> Weights::FindTable(std::string_view name) const {
  const auto found = std::ranges::find(tables_, name, &TableSpec::name);
  if (found != tables_.end()) return found - tables_.begin();
  return absl::NotFoundError(absl::StrCat(VersionName(number_), " has no table ", Quoted(name)));
}

void Weights::Pull(size_t table, std::span<const Key> keys, OnMissing on_missing,
                   std::span<float> weights) const {
  const TableSpec& spec = tables_[table];
  const RowInitializer initializer(spec);
  const auto shard_of = [&](size_t i) -> const LayeredRows& {
    return rows_[table][ShardOf(keys[i])];
  };
  constexpr size_t kAhead = 8;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (i + 2 * kAhead < keys.size()) shard_of(i + 2 * kAhead).PrefetchBucket(keys[i + 2 * kAhead]);
    if (i + kAhead < keys.size()) shard_of(i + kAhead).PrefetchRow(keys[i + kAhead]);
    float* out = &weights[i * spec.dim];
    if (const float* row = shard_of(i).Find(keys[i])) {
      std::copy_n(row, spec.dim, out);
    } else if (on_missing == OnMissing::kZeros) {
      std::fill_n(out, spec.dim, 0.0F);
    } else {
      initializer.FillWeights(keys[i], out);
    }
  }
}

uint64_t Weights::CountRows(size_t table, ShardRange shards) const {
  uint64_t count = 0;
  for (uint32_t shard = shards.begin; shard < shards.end; ++shard)
    count += rows_[table][shard].rows();
  return count;
}

uint64_t Weights::CountBytes(LayeredRows::Seen& seen) const {
  uint64_t bytes = 0;
  for (const auto& table : rows_) {
    for (const LayeredRows& shard : table) bytes += shard.CountBytes(seen);
  }
  return bytes;
}

void Weights::UnmapPages(LayeredRows::Seen& seen) const {
  for (const auto& table : rows_) {
    for (const LayeredRows& shard : table) shard.UnmapPages(seen);
  }
}

}  // namespace parashard
