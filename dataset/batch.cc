#include "dataset/batch.h"

#include <utility>

#include "table/key_set.h"
#include "table/row_ops.h"

namespace parashard {

Batch Batch::Gather(const Schema& schema, std::span<const Samples> blocks,
                    std::span<const SampleRef> samples, Ids ids) {
  const size_t slots = schema.slots.size();
  const size_t dense = schema.dense.size();
  // Shuffled samples lie all over memory. This pass starts to fetch what the next one reads.
  size_t id_count = 0;
  for (const auto& [block, row] : samples) {
    const uint32_t* offsets = &blocks[block].offsets[row * slots];
    const size_t count = offsets[slots] - offsets[0];
    id_count += count;
    if (count > 0) PrefetchRow(&blocks[block].ids[offsets[0]], count * sizeof(Key));
    if (dense > 0) PrefetchRow(&blocks[block].dense[row * dense], dense * sizeof(float));
  }

  Batch batch{.offsets = {0}};
  batch.offsets.reserve(samples.size() * slots + 1);
  const bool numbers = ids == Ids::kNumbered;
  batch.rows.reserve(numbers ? id_count : 0);
  batch.keys.reserve(numbers ? 0 : id_count);
  batch.row_weights.reserve(id_count);
  batch.dense.reserve(samples.size() * dense);
  KeySet keys(numbers ? id_count : 0);
  for (const auto& [block, row] : samples) {
    const Samples& source = blocks[block];
    batch.labels.push_back(source.labels[row]);
    batch.weights.push_back(source.weights[row]);
    const auto values = std::span(source.dense).subspan(row * dense, dense);
    batch.dense.insert(batch.dense.end(), values.begin(), values.end());
    for (size_t slot = 0; slot < slots; ++slot) {
      const uint32_t begin = source.offsets[row * slots + slot];
      const uint32_t end = source.offsets[row * slots + slot + 1];
      const float share = schema.slots[slot].mean && end > begin ? 1.0F / (end - begin) : 1.0F;
      for (uint32_t i = begin; i < end; ++i) {
        if (numbers) {
          batch.rows.push_back(keys.Add(source.ids[i]));
        } else {
          batch.keys.push_back(source.ids[i]);
        }
        batch.row_weights.push_back(source.id_weight(i) * share);
      }
      batch.offsets.push_back(batch.row_weights.size());
    }
  }
  if (numbers) batch.keys = std::move(keys).TakeKeys();
  return batch;
}

}  // namespace parashard
