#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "checkpoint/reader.h"
#include "common/concurrency/interrupt.h"
#include "table/on_missing.h"
#include "table/rows/layered_rows.h"

namespace parashard {

// Where a version's weights are held.
struct WeightPlacement {
  // Half of this machine's memory, and its temporary folders.
  static WeightPlacement ForOneVersion();

  // Weights that take more than this are in memory-mapped files, and the page cache holds as many
  // of them as there is room for.
  uint64_t max_heap_bytes = UINT64_MAX;
  std::vector<std::string> folders;  // For those files: the first that is writable and on a disk.
};

// The weights of one checkpoint version, without counts or optimizer state. They are immutable, and
// so thread-safe.
class Weights {
 public:
  using Ptr = std::shared_ptr<const Weights>;

  // If the version builds on one of `earlier`, which are of the same shards, this reads only the
  // changes since, and shares the rest.
  static absl::StatusOr<Ptr> Read(const CheckpointReader& version, ShardRange shards,
                                  std::span<const Ptr> earlier, const Interrupt& interrupt,
                                  const WeightPlacement& placement = {});

  uint64_t id() const { return id_; }
  uint64_t number() const { return number_; }
  const std::vector<TableSpec>& tables() const { return tables_; }
  absl::StatusOr<size_t> FindTable(std::string_view name) const;

  // Writes `weights`, shaped [keys.size(), dim]. The keys must lie in its shards.
  void Pull(size_t table, std::span<const Key> keys, OnMissing on_missing,
            std::span<float> weights) const;

  uint64_t CountRows(size_t table, ShardRange shards) const;
  uint64_t CountBytes(LayeredRows::Seen& seen) const;
  // See LayeredRows::UnmapPages.
  void UnmapPages(LayeredRows::Seen& seen) const;

 private:
  absl::Status ReadTable(const CheckpointReader& version, size_t table, ShardRange shards,
                         const Weights* ancestor, size_t newer_count, BlockStore& store,
                         const Interrupt& interrupt);

  uint64_t id_ = 0;
  uint64_t number_ = 0;
  std::vector<TableSpec> tables_;
  std::vector<std::vector<LayeredRows>> rows_;  // By table, and then by logical shard.
};

}  // namespace parashard
