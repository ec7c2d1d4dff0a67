#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "common/hash.h"
#include "common/status.h"
#include "table/missing.h"
#include "table/row_initializer.h"
#include "table/shard_index.h"
#include "table/slab_arena.h"
#include "table/spec.h"

namespace parashard {

// The rows of one table that one process holds, in memory.
//
// Calls may run at the same time if their keys lie in different logical shards. Inputs are
// trusted: check them with CheckValues, and the room for new rows with CheckRoom.
class Table {
 public:
  // `spec` must be valid.
  explicit Table(TableSpec spec);

  // Writes the weights of `keys` to `weights`, shaped [keys.size(), dim]. Creates nothing.
  void Pull(std::span<const Key> keys, Missing missing, std::span<float> weights) const;

  // Takes an optimizer step for each key in turn, creating absent rows first. `gradients` is
  // shaped [keys.size(), dim] and is multiplied by `scale`.
  void Push(std::span<const Key> keys, std::span<const float> gradients, float scale = 1);

  // Creates the absent rows with `weights`, shaped [keys.size(), dim]. Others stay as they are.
  void InsertIfAbsent(std::span<const Key> keys, std::span<const float> weights);

  // Whole rows, optimizer state included: `rows` is shaped [keys.size(), spec().row_size()].
  // Export's keys must be present.
  void Export(std::span<const Key> keys, std::span<float> rows) const;
  void Import(std::span<const Key> keys, std::span<const float> rows);

  // In ascending order.
  std::vector<Key> KeysOf(uint32_t shard) const;

  // Fails if the table is near the most rows that it can address. Thread-safe.
  absl::Status CheckRoom() const;

  // Reads every shard.
  uint64_t size() const;

  const TableSpec& spec() const { return spec_; }

 private:
  struct alignas(64) Shard {
    ShardIndex index;
    // Rows reserved for this shard, so that threads seldom meet in the arena.
    RowId next_row = 0;
    RowId end_row = 0;
  };

  // Calls visit(i, hash, row) for each key in order, with its weights or null, having
  // prefetched the row's first `floats`. `visit` may add rows.
  template <typename Visit>
  void Locate(std::span<const Key> keys, size_t floats, Visit visit) const;

  // Calls visit(key, id) for each row of `index`.
  template <typename Visit>
  void Scan(const ShardIndex& index, Visit visit) const;

  // Returns the new row's weights, which are unset, and followed by initial state.
  float* AddRow(Key key, uint64_t hash);
  void Grow(uint32_t shard);

  const TableSpec spec_;
  const RowInitializer initializer_;
  const uint32_t rows_per_reservation_;
  SlabArena rows_;  // Each is a key, then weights, then optimizer state.
  BucketPages bucket_pages_;
  std::vector<Shard> shards_;
};

}  // namespace parashard
