#include "model/features.h"

#include <algorithm>
#include <array>

#include "table/index/row_ops.h"

// Highway compiles this file once for each instruction set, by including it again.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "model/features.cc"
// clang-format off
#include "table/optimizer/vector_targets.h"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace parashard::HWY_NAMESPACE {
namespace {

#include "table/optimizer/vector_columns.inc"

// One sample. It holds copies, which the compiler need not read again after each vector store.
struct Sample {
  Sample(const Features& features, size_t sample)
      : slots(features.layout.slots),
        columns(features.layout.columns),
        factors(features.layout.factors),
        has_pairs(features.layout.has_pairs),
        offsets(&features.batch.offsets[sample * slots]),
        places(features.batch.rows.data()),
        id_values(features.batch.row_weights.data()),
        column_values(features.batch.dense.data() + sample * columns) {}

  size_t RowOf(uint32_t id) const { return places[id] * (1 + factors); }

  size_t slots;
  size_t columns;
  size_t factors;
  bool has_pairs;
  const uint32_t* offsets;
  const uint32_t* places;
  const float* id_values;
  const float* column_values;
};

// Another core wrote these rows last, so each is a slow cache miss.
HWY_INLINE void PrefetchRowsAfter(const Features& features, size_t index, const float* rows) {
  if (index + 1 == features.batch.size()) return;
  const Sample next(features, index + 1);
  for (uint32_t id = next.offsets[0]; id < next.offsets[next.slots]; ++id)
    PrefetchRow(rows + next.RowOf(id), (1 + next.factors) * sizeof(float));
}

float ForwardKernel(const Features& features, size_t index, float* vector_sum, float* input) {
  const Sample sample(features, index);
  const float* rows = features.rows;
  PrefetchRowsAfter(features, index, rows);
  const float* column_weights = features.dense + features.layout.column_weights;
  const float* column_vectors = features.dense + features.layout.column_vectors;
  float output = features.dense[features.layout.bias];
  for (uint32_t id = sample.offsets[0]; id < sample.offsets[sample.slots]; ++id)
    output += sample.id_values[id] * rows[sample.RowOf(id)];
  for (size_t column = 0; column < sample.columns; ++column)
    output += sample.column_values[column] * column_weights[column];
  if (input != nullptr)
    std::copy_n(sample.column_values, sample.columns, input + sample.slots * sample.factors);

  ForEachColumns(sample.factors, [&](auto at) HWY_ATTR {
    Vector sum = Splat(0);
    Vector squares = Splat(0);
    const auto add = [&](float value, const float* vector) HWY_ATTR {
      const Vector term = Splat(value) * at.Load(vector);
      sum += term;
      squares += term * term;
      return term;
    };
    for (size_t slot = 0; slot < sample.slots; ++slot) {
      Vector pooled = Splat(0);
      for (uint32_t id = sample.offsets[slot]; id < sample.offsets[slot + 1]; ++id)
        pooled += add(sample.id_values[id], rows + sample.RowOf(id) + 1);
      if (input != nullptr) at.Store(pooled, input + slot * sample.factors);
    }
    if (!sample.has_pairs) return;
    for (size_t column = 0; column < sample.columns; ++column)
      add(sample.column_values[column], column_vectors + column * sample.factors);
    at.Store(sum, vector_sum);
    // The sum over pairs is half of: the square of the sum, less the sum of the squares.
    std::array<float, hn::MaxLanes(Floats())> pairs;
    hn::StoreU((sum * sum - squares) * Splat(0.5F), Floats(), pairs.data());
    for (size_t k = 0; k < at.count; ++k) output += pairs[k];
  });
  return output;
}

void BackwardKernel(const Features& features, size_t index, const FeatureGradients& upstream,
                    float* row_gradients, float* dense_gradient) {
  const Sample sample(features, index);
  const ModelLayout& layout = features.layout;
  const float* rows = features.rows;
  PrefetchRowsAfter(features, index, rows);
  PrefetchRowsAfter(features, index, row_gradients);
  const float output_gradient = upstream.output;
  const float* input_gradients = upstream.input;
  for (uint32_t id = sample.offsets[0]; id < sample.offsets[sample.slots]; ++id)
    row_gradients[sample.RowOf(id)] += output_gradient * sample.id_values[id];
  dense_gradient[layout.bias] += output_gradient;
  for (size_t column = 0; column < sample.columns; ++column)
    dense_gradient[layout.column_weights + column] +=
        output_gradient * sample.column_values[column];

  ForEachColumns(sample.factors, [&](auto at) HWY_ATTR {
    const Vector sum = sample.has_pairs ? at.Load(upstream.vector_sum) : Splat(0);
    // A feature interacts with all the others, whose vectors add up to `sum` less its own.
    const auto of_pairs = [&](float value, const float* vector) HWY_ATTR {
      return Splat(output_gradient * value) * (sum - Splat(value) * at.Load(vector));
    };
    for (size_t slot = 0; slot < sample.slots; ++slot) {
      for (uint32_t id = sample.offsets[slot]; id < sample.offsets[slot + 1]; ++id) {
        const size_t place = sample.RowOf(id) + 1;
        const float value = sample.id_values[id];
        Vector gradient = at.Load(row_gradients + place);
        if (sample.has_pairs) gradient += of_pairs(value, rows + place);
        if (input_gradients != nullptr)
          gradient += Splat(value) * at.Load(input_gradients + slot * sample.factors);
        at.Store(gradient, row_gradients + place);
      }
    }
    if (!sample.has_pairs) return;
    const float* vector = features.dense + layout.column_vectors;
    float* gradient = dense_gradient + layout.column_vectors;
    for (size_t column = 0; column < sample.columns; ++column) {
      const size_t place = column * sample.factors;
      at.Store(at.Load(gradient + place) + of_pairs(sample.column_values[column], vector + place),
               gradient + place);
    }
  });
}

}  // namespace
}  // namespace parashard::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace parashard {

HWY_EXPORT(ForwardKernel);
HWY_EXPORT(BackwardKernel);

float ForwardFeatures(const Features& features, size_t sample, float* vector_sum, float* input) {
  return HWY_DYNAMIC_DISPATCH(ForwardKernel)(features, sample, vector_sum, input);
}

void BackwardFeatures(const Features& features, size_t sample, const FeatureGradients& upstream,
                      float* row_gradients, float* dense_gradient) {
  HWY_DYNAMIC_DISPATCH(BackwardKernel)(features, sample, upstream, row_gradients, dense_gradient);
}

}  // namespace parashard
#endif
