#pragma once

#include <cstdint>

#include "common/hash.h"
#include "table/spec.h"

namespace parashard {

// A row's first value: a function of the seed, the table's name and the key, and part of the
// checkpoint format.
class RowInitializer {
 public:
  explicit RowInitializer(const TableSpec& spec);

  // The seed of every random draw for `key`.
  uint64_t SeedOf(Key key) const { return KeySeed(table_seed_, key); }
  uint64_t table_seed() const { return table_seed_; }

  // Writes `dim` floats.
  void FillWeights(Key key, float* weights) const;
  // Writes the optimizer's StateSize(dim) floats.
  void FillState(float* state) const;

 private:
  Initializer initializer_;
  uint64_t table_seed_;
  uint32_t dim_;
  size_t state_size_;
  size_t accumulators_;  // How many floats at the start of the state take `accumulator_`.
  float accumulator_;
};

}  // namespace parashard
