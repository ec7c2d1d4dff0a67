#include "dataset/batch/batch.h"

#include <algorithm>

#include "table/index/row_ops.h"
#include "table/index/shard_order.h"

namespace parashard {
namespace {

// Prefetches the samples, which a shuffle has scattered over memory. Returns their number of ids.
size_t Prefetch(const Schema& schema, std::span<const Samples> blocks,
                std::span<const SampleRef> samples) {
  const size_t slots = schema.slots.size();
  const size_t dense = schema.dense.size();
  for (const auto& [block, row] : samples)
    PrefetchRow(&blocks[block].offsets[row * slots], (slots + 1) * sizeof(uint32_t));
  size_t id_count = 0;
  for (const auto& [block, row] : samples) {
    const Samples& source = blocks[block];
    const uint32_t* offsets = &source.offsets[row * slots];
    const size_t count = offsets[slots] - offsets[0];
    id_count += count;
    if (count > 0) PrefetchRow(&source.ids[offsets[0]], count * sizeof(Key));
    if (dense > 0) PrefetchRow(&source.dense[row * dense], dense * sizeof(float));
    __builtin_prefetch(&source.labels[row]);
    __builtin_prefetch(&source.weights[row]);
  }
  return id_count;
}

void WeighSlots(const Schema& schema, Batch& batch) {
  const size_t slots = schema.slots.size();
  for (size_t slot = 0; slot < slots; ++slot) {
    const Slot& settings = schema.slots[slot];
    if (!settings.mean && settings.scale == 1) continue;
    for (size_t cell = slot; cell + 1 < batch.offsets.size(); cell += slots) {
      const uint32_t begin = batch.offsets[cell];
      const uint32_t end = batch.offsets[cell + 1];
      const float factor = settings.scale / (settings.mean ? std::max(end - begin, 1U) : 1);
      for (uint32_t id = begin; id < end; ++id) batch.row_weights[id] *= factor;
    }
  }
}

}  // namespace

Batch Batch::Gather(const Schema& schema, std::span<const Samples> blocks,
                    std::span<const SampleRef> samples, Ids ids) {
  const size_t slots = schema.slots.size();
  const size_t dense = schema.dense.size();
  const size_t id_count = Prefetch(schema, blocks, samples);
  const size_t more_labels = samples.empty() ? 0 : blocks[samples[0].block].more_label_count();
  Batch batch{.keys = std::vector<Key>(id_count),
              .labels = std::vector<float>(samples.size()),
              .more_labels = std::vector<float>(samples.size() * more_labels),
              .weights = std::vector<float>(samples.size()),
              .dense = std::vector<float>(samples.size() * dense),
              .offsets = std::vector<uint32_t>(samples.size() * slots + 1),
              .row_weights = std::vector<float>(id_count, 1)};
  for (size_t sample = 0; sample < samples.size(); ++sample) {
    const auto& [block, row] = samples[sample];
    const Samples& source = blocks[block];
    batch.labels[sample] = source.labels[row];
    for (size_t i = 0; i < more_labels; ++i)
      batch.more_labels[i * samples.size() + sample] = source.more_labels[row * more_labels + i];
    batch.weights[sample] = source.weights[row];
    std::copy_n(source.dense.data() + row * dense, dense, batch.dense.data() + sample * dense);
    const uint32_t* from = &source.offsets[row * slots];
    uint32_t* to = &batch.offsets[sample * slots];
    const uint32_t shift = to[0] - from[0];
    for (size_t slot = 1; slot <= slots; ++slot) to[slot] = from[slot] + shift;
    std::copy_n(source.ids.data() + from[0], from[slots] - from[0], batch.keys.data() + to[0]);
    if (source.id_weights.empty()) continue;
    for (uint32_t id = from[0]; id < from[slots]; ++id)
      batch.row_weights[id + shift] = source.id_weight(id);
  }
  WeighSlots(schema, batch);
  if (ids == Ids::kRaw) return batch;
  // In this order, rows are copied to and from the servers' messages front to back.
  const auto order = std::make_shared<ShardOrder>(batch.keys);
  const std::span<const Key> distinct = order->keys().As<Key>();
  batch.keys.assign(distinct.begin(), distinct.end());
  batch.rows = order->TakeInverse();
  batch.key_plan = order;
  return batch;
}

}  // namespace parashard
