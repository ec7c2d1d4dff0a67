#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "gpu/table/grouping.h"
#include "gpu/table/key_index.h"

namespace parashard {

// The arguments of one call of an embedding layer. The pointers are to device memory, and are used
// until Pool.
struct Feature {
  size_t table;
  const Key* ids;
  size_t id_stride = 1;
  kernels::Bags bags;
  const uint32_t* used = nullptr;  // How many of the ids there really are. Null for all.
  std::optional<Key> padding;
  const float* weights = nullptr;  // For each id. Null for ones.
  bool is_mean = false;            // It leaves out the padding, and takes no weights.
  float* pooled = nullptr;         // [bags, dim], or null if the rows are read through the view.
};

// The gradients by a lookup's pooled rows, shaped [bags, dim], in the device's memory.
struct PooledGradients {
  const float* values;
  size_t row_stride;
  size_t column_stride = 1;
};

// One embedding-bag lookup: a feature's rows, and what its backward pass needs. The static
// functions take one launch for all their lookups, and wait for nothing.
class Lookup {
 public:
  // Where a feature's keys are, and where its faults go.
  struct Table {
    const KeyIndex* index;
    uint32_t dim;
    kernels::Faults* faults;
  };

  // Returns a lookup for each feature, with its ids' indexes. `tables` are by the features'
  // numbers.
  static absl::StatusOr<std::vector<Lookup>> Locate(const Device& device,
                                                    std::span<const Table> tables,
                                                    std::span<const Feature> features);

  // Says where the weights of its ids are. `memory` holds them, unless a table does.
  void SetRows(const kernels::RowView& rows, std::vector<Buffer> memory = {});
  // Writes the features' pooled rows, and lets go of the rows of those that have any.
  static void Pool(const Device& device, std::span<Lookup> lookups);

  // Copies `gradients`, one for each lookup, or adds them to those that it has kept already.
  static absl::Status Keep(const Device& device, std::span<Lookup* const> lookups,
                           std::span<const PooledGradients> gradients);
  // Copies the kept gradients to `out` on the device, as [bags, dim padded to four]. Those of a
  // mean are divided by their bags' sizes.
  absl::Status CopyGradients(const Device& device, float* out) const;
  void DropGradients() { gradients_ = {}; }
  // Hands the kept gradients over. `clicks` may be null, and has one for that many bags.
  IdList TakeGradients(const float* clicks, uint32_t bags_per_click);

  size_t table() const { return feature_.table; }
  const Indexes& indexes() const { return indexes_; }  // Among this trainer's keys.
  const kernels::RowView& rows() const { return rows_; }
  bool has_gradients() const { return gradients_.has_value(); }

 private:
  Lookup(const Device& device, const Feature& feature, const Table& table, Indexes peak);

  Feature feature_;
  uint32_t dim_;
  kernels::Faults* faults_;
  Indexes indexes_, bag_of_, peak_;
  DeviceArray<float> weights_, shares_;
  kernels::RowView rows_{};
  std::vector<Buffer> rows_memory_;
  std::optional<DeviceArray<kernels::Quad>> gradients_;
};

}  // namespace parashard
