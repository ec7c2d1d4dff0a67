#include "table/rows/layered_rows.h"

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

LayeredRows LayeredRows::With(const Changes& changes) const {
  LayeredRows next = *this;
  for (size_t i = 0; i < changes.keys.size(); ++i) {
    next.rows_ += changes.is_deleted[i] ? 0 : 1;
    next.rows_ -= Find(changes.keys[i]) != nullptr ? 1 : 0;
  }
  next.Push(changes);
  const auto& layers = next.layers_;
  while (layers.size() > 1 &&
         layers[layers.size() - 2]->keys.size() <= 2 * layers.back()->keys.size()) {
    next.MergeTop();
  }
  return next;
}

void LayeredRows::Push(const Changes& changes) {
  std::vector<size_t> kept;
  for (size_t i = 0; i < changes.keys.size(); ++i) {
    if (!changes.is_deleted[i] || Find(changes.keys[i]) != nullptr) kept.push_back(i);
  }
  if (kept.empty()) return;
  Layer layer{KeySet(kept.size())};
  layer.weights.reserve(kept.size() * dim_);
  for (const size_t i : kept) {
    layer.keys.Add(changes.keys[i]);
    const float* row = &changes.weights[i * dim_];
    layer.weights.insert(layer.weights.end(), row, row + dim_);
    layer.is_deleted.push_back(changes.is_deleted[i]);
  }
  layers_.push_back(std::make_shared<const Layer>(std::move(layer)));
}

void LayeredRows::MergeTop() {
  const Layer& newer = *layers_.back();
  const Layer& older = *layers_[layers_.size() - 2];
  Changes both;
  for (const Layer* layer : {&newer, &older}) {
    for (size_t i = 0; i < layer->keys.size(); ++i) {
      const Key key = layer->keys.keys()[i];
      if (layer == &older && newer.keys.Find(key)) continue;
      both.Add(key, layer->is_deleted[i] ? nullptr : &layer->weights[i * dim_], dim_);
    }
  }
  layers_.resize(layers_.size() - 2);
  Push(both);
}

const float* LayeredRows::Find(Key key) const {
  for (const auto& layer : std::views::reverse(layers_)) {
    if (const std::optional<uint32_t> index = layer->keys.Find(key)) {
      return layer->is_deleted[*index] ? nullptr : &layer->weights[*index * dim_];
    }
  }
  return nullptr;
}

uint64_t LayeredRows::CountBytes(Seen& seen) const {
  uint64_t bytes = 0;
  for (const auto& layer : layers_) {
    if (seen.insert(layer.get()).second)
      bytes += layer->keys.bytes() + layer->weights.size() * sizeof(float);
  }
  return bytes;
}

}  // namespace parashard
