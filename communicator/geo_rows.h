#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "table/row_initializer.h"
#include "table/rows/entry.h"
#include "table/spec.h"

namespace parashard {

// A trainer's own copies of some rows of one table, with an optimizer state of their own. A row is
// fresh from when its weights are taken from the servers until the round ends. Not thread-safe.
class GeoRows {
 public:
  struct Changes {
    std::vector<Key> keys;
    std::vector<float> values;  // [keys, dim]
    std::vector<Counts> counts;
  };

  explicit GeoRows(const TableSpec& spec) : spec_(spec), initializer_(spec) {}

  // Returns those of `keys` that have no fresh row, with their repeats.
  std::vector<Key> MissingKeys(std::span<const Key> keys) const;
  // Takes the servers' `weights` for those of `keys` that have no fresh row.
  void Refresh(std::span<const Key> keys, std::span<const float> weights);

  // These two need fresh rows. Step takes distinct keys, and counts as a push does.
  std::vector<float> Read(std::span<const Key> keys) const;
  void Step(std::span<const Key> keys, std::span<const float> gradients, float scale,
            std::span<const Counts> counts);

  // Gives how far the rows have moved in this round, times `share`.
  Changes EndRound(float share);

  // LRU eviction: drops the half of the rows that were stepped longest ago. Call only between
  // rounds.
  void EvictHalf();

  size_t bytes() const;
  const TableSpec& spec() const { return spec_; }
  void set_rate(double lr) { spec_.optimizer.lr = lr; }

 private:
  struct Row {
    Key key;
    uint64_t fresh_in = 0;  // A round.
    uint64_t last_step = 0;
    Counts counts;  // In this round.
  };

  size_t stride() const { return spec_.row_size() + spec_.dim; }
  float* WeightsOf(size_t row) { return &values_[row * stride()]; }
  // The weights that it had when it became fresh.
  float* StartOf(size_t row) { return WeightsOf(row) + spec_.row_size(); }

  TableSpec spec_;
  RowInitializer initializer_;
  uint64_t round_ = 1;
  uint64_t steps_ = 0;
  uint64_t steps_before_round_ = 0;
  absl::flat_hash_map<Key, size_t> places_;
  std::vector<Row> rows_;
  std::vector<float> values_;    // For each row: its weights, their state, and their start.
  std::vector<size_t> stepped_;  // In this round.
};

}  // namespace parashard
