#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "dataset/dataset.h"
#include "dataset/schema/schema.h"

namespace parashard {

class ShardOrder;

// The samples of one step of a job's model. Ids are deduplicated: each is replaced by its index
// among the batch's distinct keys.
struct Batch {
  // With kRaw, `keys` has every id, including repeats, and `rows` is empty.
  enum class Ids { kDeduplicated, kRaw };

  // Gathers `samples` from `blocks`, whose dense values must have been scaled.
  static Batch Gather(const Schema& schema, std::span<const Samples> blocks,
                      std::span<const SampleRef> samples, Ids ids = Ids::kDeduplicated);

  size_t size() const { return labels.size(); }
  // The first label has the index 0.
  std::span<const float> labels_of(size_t index) const {
    return index == 0 ? labels : std::span(more_labels).subspan((index - 1) * size(), size());
  }

  std::vector<Key> keys;
  std::vector<float> labels;
  std::vector<float> more_labels;  // [labels - 1, size]
  std::vector<float> weights;
  std::vector<float> dense;        // [size, dense columns]
  std::vector<uint32_t> offsets;   // Into `rows` and `row_weights`, as in Samples.
  std::vector<uint32_t> rows;      // Indexes of `keys`.
  std::vector<float> row_weights;  // With the slot's scale, and divided for mean pooling.
  // The key plan of `keys`, which the step's pull and push share. Null with kRaw.
  std::shared_ptr<const ShardOrder> key_plan;
};

}  // namespace parashard
