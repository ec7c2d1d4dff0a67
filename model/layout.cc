#include "model/layout.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "common/random.h"

namespace parashard {

float ModelLayout::FitInitialRange(Loss loss, double features) {
  // Scaled labels vary less than log odds do, and bear less noise.
  if (loss == Loss::kSquared) return kSmallestRange;
  return std::clamp<float>(0.25 / std::max(features, 1.0), kSmallestRange, 0.05F);
}

ModelLayout::ModelLayout(const ModelSpec& spec, const Schema& schema)
    : slots(schema.slots.size()),
      columns(schema.dense.size()),
      factors(spec.factors()),
      has_pairs(spec.has_pairs()),
      dense_size(column_weights + columns) {
  const auto take = [&](size_t count) { return std::exchange(dense_size, dense_size + count); };
  if (has_pairs) column_vectors = take(columns * factors);
  if (!spec.has_network()) return;
  size_t inputs = slots * factors + columns;
  for (const size_t outputs : spec.hidden) {
    layers.push_back({inputs, outputs, take(outputs * inputs), take(outputs)});
    inputs = outputs;
  }
  output_weights = take(inputs);
}

std::vector<TableSpec> ModelLayout::Tables(const Optimizer& sparse, const Optimizer& dense,
                                           uint64_t seed, float initial_range) const {
  const Initializer initializer = factors == 0
                                      ? Initializer::Zeros()
                                      : Initializer::Uniform(-initial_range, initial_range, seed);
  return {{kTableNames[kSparse], static_cast<uint32_t>(row_size()), sparse, initializer},
          TableSpec::Dense(kTableNames[kDense], dense_size, dense)};
}

std::vector<Key> ModelLayout::DenseKeys() const {
  return TableSpec::Dense("", dense_size, {}).DenseKeys();
}

std::vector<float> ModelLayout::InitialDense(uint64_t seed) const {
  std::vector<float> values(DenseKeys().size() * TableSpec::kDenseRowSize);
  Random random(HashBytes(kTableNames[kDense], seed));
  const auto fill = [&](size_t first, size_t count, double range) {
    std::generate_n(values.data() + first, count,
                    [&] { return range * (2 * random.Uniform() - 1); });
  };
  if (has_pairs) fill(column_vectors, columns * factors, kSmallestRange);
  // He's range keeps the variance through ReLU layers.
  for (const Layer& layer : layers) {
    fill(layer.weights, layer.outputs * layer.inputs, std::sqrt(6.0 / layer.inputs));
  }
  if (!layers.empty()) {
    fill(output_weights, layers.back().outputs, 1 / std::sqrt(layers.back().outputs));
  }
  return values;
}

}  // namespace parashard
