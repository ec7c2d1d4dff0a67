#include "dataset/batch/slot_batch.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace parashard {
namespace {

Buffer GatherDense(std::span<const Samples> blocks, std::span<const SampleRef> samples,
                   std::span<const uint32_t> widths) {
  const size_t columns = blocks[0].dense_count;
  Buffer dense = Buffer::Allocate<float>(samples.size() * columns);
  float* out = dense.As<float>().data();
  size_t first = 0;
  for (const uint32_t width : widths) {
    for (const auto& [block, row] : samples) {
      const float* values = &blocks[block].dense[row * columns + first];
      out = std::transform(values, values + width, out,
                           [](float value) { return std::isnan(value) ? 0 : value; });
    }
    first += width;
  }
  return dense;
}

}  // namespace

SlotBatch SlotBatch::Gather(std::span<const Samples> blocks, std::span<const SampleRef> samples,
                            std::span<const uint32_t> widths) {
  const size_t slots = blocks[0].slot_count;
  SlotBatch batch{.size = samples.size(),
                  .dense = GatherDense(blocks, samples, widths),
                  .offsets = Buffer::Allocate<int64_t>(slots * samples.size())};
  const std::span<int64_t> starts = batch.offsets.As<int64_t>();
  std::vector<size_t> counts(slots);
  for (size_t i = 0; i < samples.size(); ++i) {
    const uint32_t* offsets = &blocks[samples[i].block].offsets[samples[i].row * slots];
    for (size_t slot = 0; slot < slots; ++slot) {
      starts[slot * samples.size() + i] = counts[slot];
      counts[slot] += offsets[slot + 1] - offsets[slot];
    }
  }
  batch.ids = Buffer::Allocate<Key>(std::reduce(counts.begin(), counts.end()));
  batch.slot_ends.resize(slots);
  std::exclusive_scan(counts.begin(), counts.end(), batch.slot_ends.begin(), size_t{0});
  const std::span<Key> ids = batch.ids.As<Key>();
  for (const auto& [block, row] : samples) {
    const uint32_t* offsets = &blocks[block].offsets[row * slots];
    for (size_t slot = 0; slot < slots; ++slot) {
      for (uint32_t id = offsets[slot]; id < offsets[slot + 1]; ++id) {
        ids[batch.slot_ends[slot]++] = blocks[block].ids[id];
      }
    }
    for (size_t index = 0; index < blocks[block].tag_count; ++index) {
      batch.tags.emplace_back(blocks[block].tag(row, index));
    }
  }
  return batch;
}

}  // namespace parashard
