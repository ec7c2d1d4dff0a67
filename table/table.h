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
  // `found`, unless empty, gets where each key's row is.
  void Pull(std::span<const Key> keys, Missing missing, std::span<float> weights,
            std::span<RowId> found = {}) const;

  // Takes an optimizer step for each key in turn, creating absent rows first. `gradients` is
  // shaped [keys.size(), dim] and is multiplied by `scale`.
  // `found`, unless empty, comes from an earlier Pull of the same keys, and saves their lookup.
  void Push(std::span<const Key> keys, std::span<const float> gradients, float scale = 1,
            std::span<const RowId> found = {});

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

  // Calls visit(i, id, row) for each key in order, with its weights or null, having
  // prefetched the row's first `floats`. `visit` may add rows.
  template <typename Visit>
  void Locate(std::span<const Key> keys, std::span<const RowId> hints, size_t floats,
              Visit visit) const;

  // Fills `guesses` with the rows that a group of keys most likely has. `later` are the keys to
  // come.
  void Guess(std::span<const Key> keys, std::span<const Key> later, RowId* guesses) const;
  RowId Find(Key key) const;

  // Calls visit(key, id) for each row of `index`.
  template <typename Visit>
  void Scan(const ShardIndex& index, Visit visit) const;

  // Returns the new row's weights, which are unset, and followed by initial state.
  float* AddRow(Key key);
  void Grow(uint32_t shard);

  const TableSpec spec_;
  const RowInitializer initializer_;
  const uint32_t rows_per_reservation_;
  SlabArena rows_;  // Each is a key, then weights, then optimizer state.
  BucketPages bucket_pages_;
  std::vector<Shard> shards_;
};

}  // namespace parashard
