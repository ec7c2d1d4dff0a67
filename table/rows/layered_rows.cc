#include "table/rows/layered_rows.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <ranges>
#include <utility>

namespace parashard {

void LayeredRows::Changes::Add(Key key, const float* row, size_t dim) {
  keys.push_back(key);
  is_deleted.push_back(row == nullptr);
  if (row == nullptr) {
    weights.resize(weights.size() + dim);
  } else {
    weights.insert(weights.end(), row, row + dim);
  }
}

LayeredRows::Layer LayeredRows::Layer::Of(const Changes& changes, size_t dim) {
  const size_t size = changes.keys.size();
  const size_t bit_words = (size + 31) / 32;
  Layer layer{Buffer::Allocate(size * BytesPerRow(dim) + (1 + bit_words) * sizeof(uint32_t)), size,
              sizeof(Key) + dim * sizeof(float)};
  std::fill_n(layer.deleted_bits(), bit_words, 0);
  // A counting sort, which fills each bucket from its end.
  uint32_t* const starts = layer.starts();
  std::fill_n(starts, size + 1, 0);
  for (const Key key : changes.keys) ++starts[layer.BucketOf(key)];
  std::partial_sum(starts, starts + size + 1, starts);
  for (size_t i = 0; i < size; ++i) {
    const uint32_t index = --starts[layer.BucketOf(changes.keys[i])];
    std::memcpy(layer.record(index), &changes.keys[i], sizeof(Key));
    std::memcpy(layer.record(index) + sizeof(Key), &changes.weights[i * dim], dim * sizeof(float));
    if (!changes.is_deleted[i]) continue;
    layer.deleted_bits()[index / 32] |= 1U << (index % 32);
    layer.has_deletions = true;
  }
  return layer;
}

// The hash's high bits are the shard, which all the keys have in common.
uint32_t LayeredRows::Layer::BucketOf(Key key) const {
  return (Mix(key) & UINT32_MAX) * size >> 32;
}

Key LayeredRows::Layer::KeyAt(uint32_t index) const {
  Key key = 0;
  std::memcpy(&key, record(index), sizeof(key));
  return key;
}

const float* LayeredRows::Layer::RowAt(uint32_t index) const {
  if (has_deletions && (deleted_bits()[index / 32] >> (index % 32) & 1) != 0) return nullptr;
  return reinterpret_cast<const float*>(record(index) + sizeof(Key));
}

absl::StatusOr<LayeredRows> LayeredRows::With(Changes changes, BlockStore& store) const {
  LayeredRows next = *this;
  for (size_t i = 0; i < changes.keys.size(); ++i) {
    next.rows_ += changes.is_deleted[i] ? 0 : 1;
    next.rows_ -= Find(changes.keys[i]) != nullptr ? 1 : 0;
  }
  while (!next.layers_.empty() && next.layers_.back().size <= 2 * changes.keys.size())
    next.MergeTopInto(changes);
  if (std::ranges::count(changes.is_deleted, true) > 0) changes = next.Effective(changes);
  if (changes.keys.empty()) return next;
  Layer& layer = next.layers_.emplace_back(Layer::Of(changes, dim_));
  PS_ASSIGN_OR_RETURN(layer.block, store.Keep(layer.block));
  layer.is_on_disk = store.is_on_disk();
  return next;
}

void LayeredRows::MergeTopInto(Changes& changes) {
  const absl::flat_hash_set<Key> newer(changes.keys.begin(), changes.keys.end());
  const Layer& top = layers_.back();
  for (uint32_t index = 0; index < top.size; ++index) {
    if (!newer.contains(top.KeyAt(index))) changes.Add(top.KeyAt(index), top.RowAt(index), dim_);
  }
  layers_.pop_back();
}

LayeredRows::Changes LayeredRows::Effective(const Changes& changes) const {
  Changes effective;
  for (size_t i = 0; i < changes.keys.size(); ++i) {
    const float* row = changes.is_deleted[i] ? nullptr : &changes.weights[i * dim_];
    if (row != nullptr || Find(changes.keys[i]) != nullptr)
      effective.Add(changes.keys[i], row, dim_);
  }
  return effective;
}

const float* LayeredRows::Find(Key key) const {
  for (const Layer& layer : std::views::reverse(layers_)) {
    const uint32_t* bounds = layer.starts() + layer.BucketOf(key);
    for (uint32_t index = bounds[0]; index < bounds[1]; ++index) {
      if (layer.KeyAt(index) == key) return layer.RowAt(index);
    }
  }
  return nullptr;
}

void LayeredRows::PrefetchBucket(Key key) const {
  if (!layers_.empty()) __builtin_prefetch(layers_[0].starts() + layers_[0].BucketOf(key));
}

void LayeredRows::PrefetchRow(Key key) const {
  if (layers_.empty()) return;
  const char* first = layers_[0].record(layers_[0].starts()[layers_[0].BucketOf(key)]);
  __builtin_prefetch(first);
  __builtin_prefetch(first + 64);
}

uint64_t LayeredRows::CountBytes(Seen& seen) const {
  uint64_t bytes = 0;
  for (const Layer& layer : layers_) {
    if (seen.insert(layer.block.data()).second) bytes += layer.block.size();
  }
  return bytes;
}

void LayeredRows::UnmapPages(Seen& seen) const {
  for (const Layer& layer : layers_) {
    if (seen.insert(layer.block.data()).second && layer.is_on_disk)
      BlockStore::UnmapPages(layer.block);
  }
}

}  // namespace parashard
