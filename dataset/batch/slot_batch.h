#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "common/buffer.h"
#include "dataset/dataset.h"

namespace parashard {

// The samples of one step of a Python model, with an array for each slot. Sparse slots have the
// values and offsets of a jagged tensor, as an EmbeddingBag takes them.
struct SlotBatch {
  // `widths` splits the dense columns into slots. `samples` is not empty.
  static SlotBatch Gather(std::span<const Samples> blocks, std::span<const SampleRef> samples,
                          std::span<const uint32_t> widths);

  size_t size = 0;
  Buffer dense;  // For each dense slot in turn, floats shaped [size, width]. An empty one is zeros.
  Buffer ids;    // For each sparse slot in turn, the ids of all samples.
  Buffer offsets;  // [sparse slots, size] of int64: where a sample starts among its slot's ids.
  std::vector<size_t> slot_ends;  // In `ids`.
  std::vector<std::string> tags;  // [size, tags]
};

}  // namespace parashard
