#include "model/features.h"

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "table/index/row_ops.h"
#include "table/optimizer/kernels.h"

// Highway compiles this file once for each instruction set, by including it again. The sets are
// SSE2, AVX2, and the AVX-512 of Ice Lake, Zen 4 and later. Earlier AVX-512 slows the clock.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3 | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "model/features.cc"
// clang-format off
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace parashard::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Covers the factors [first, factors) with whole vectors, the widest first, and calls
// body(tag, first factor) for each. A partly filled vector would need a slow masked store.
template <size_t lanes = hn::MaxLanes(hn::ScalableTag<float>()), typename Body>
HWY_INLINE void ForEachVector(size_t factors, Body body, size_t first = 0) {
  for (; first + lanes <= factors; first += lanes) body(hn::CappedTag<float, lanes>(), first);
  if constexpr (lanes > 1) {
    if (first < factors) ForEachVector<lanes / 2>(factors, body, first);
  }
}

// A batch and its rows. It holds copies, which the compiler need not read again after each store.
struct Inputs {
  explicit Inputs(const Features& features)
      : samples(features.batch.size()),
        slots(features.layout.slots),
        columns(features.layout.columns),
        factors(features.layout.factors),
        has_pairs(features.layout.has_pairs),
        offsets(features.batch.offsets.data()),
        places(features.batch.rows.data()),
        id_values(features.batch.row_weights.data()),
        column_values(features.batch.dense.data()),
        rows(features.rows) {}

  IndexRange IdsOf(size_t sample) const {
    return {offsets[sample * slots], offsets[(sample + 1) * slots]};
  }
  size_t RowOf(size_t id) const { return places[id] * (1 + factors); }
  size_t network_width() const { return slots * factors + columns; }

  size_t samples;
  size_t slots;
  size_t columns;
  size_t factors;
  bool has_pairs;
  const uint32_t* offsets;
  const uint32_t* places;
  const float* id_values;
  const float* column_values;
  const float* rows;
};

// A feature interacts with all the others, whose vectors add up to `sum` less its own.
template <typename Tag, typename Vector>
HWY_INLINE Vector GradientOfPairs(Tag tag, float output_gradient, Vector sum, float value,
                                  const float* vector) {
  return hn::Set(tag, output_gradient * value) *
         (sum - hn::Set(tag, value) * hn::LoadU(tag, vector));
}

void ForwardKernel(const Features& features, IndexRange samples, const FeatureOutputs& out) {
  const Inputs in(features);
  const float bias = features.dense[features.layout.bias];
  const float* column_weights = features.dense + features.layout.column_weights;
  const float* column_vectors = features.dense + features.layout.column_vectors;
  for (size_t sample = samples.begin; sample < samples.end; ++sample) {
    const uint32_t* offsets = in.offsets + sample * in.slots;
    const float* column_values = in.column_values + sample * in.columns;
    float* input = out.inputs != nullptr ? out.inputs + sample * in.network_width() : nullptr;
    if (in.factors > 0 && sample + 1 < samples.end) {
      for (auto [id, end] = in.IdsOf(sample + 1); id < end; ++id)
        PrefetchRow(in.rows + in.RowOf(id), (1 + in.factors) * sizeof(float));
      if (input != nullptr) PrefetchFloats({input + in.network_width(), in.network_width()});
    }
    float output = bias;
    for (uint32_t id = offsets[0]; id < offsets[in.slots]; ++id)
      output += in.id_values[id] * in.rows[in.RowOf(id)];
    for (size_t column = 0; column < in.columns; ++column)
      output += column_values[column] * column_weights[column];
    if (input != nullptr) std::copy_n(column_values, in.columns, input + in.slots * in.factors);

    ForEachVector(in.factors, [&](auto tag, size_t first) HWY_ATTR {
      auto sum = hn::Zero(tag);
      auto squares = hn::Zero(tag);
      const auto add = [&](float value, const float* vector) HWY_ATTR {
        const auto term = hn::Set(tag, value) * hn::LoadU(tag, vector + first);
        sum += term;
        squares += term * term;
        return term;
      };
      if (input == nullptr) {
        for (uint32_t id = offsets[0]; id < offsets[in.slots]; ++id)
          add(in.id_values[id], in.rows + in.RowOf(id) + 1);
      }
      for (size_t slot = 0; input != nullptr && slot < in.slots; ++slot) {
        auto pooled = hn::Zero(tag);
        for (uint32_t id = offsets[slot]; id < offsets[slot + 1]; ++id)
          pooled += add(in.id_values[id], in.rows + in.RowOf(id) + 1);
        hn::StoreU(pooled, tag, input + slot * in.factors + first);
      }
      if (!in.has_pairs) return;
      for (size_t column = 0; column < in.columns; ++column)
        add(column_values[column], column_vectors + column * in.factors);
      hn::StoreU(sum, tag, out.vector_sums + sample * in.factors + first);
      // The sum over pairs is half of: the square of the sum, less the sum of the squares.
      std::array<float, hn::MaxLanes(decltype(tag)())> pairs;
      hn::StoreU((sum * sum - squares) * hn::Set(tag, 0.5F), tag, pairs.data());
      for (const float pair : pairs) output += pair;
    });
    out.outputs[sample] = output;
  }
}

// An id of a sample.
struct Use {
  uint32_t id;
  uint32_t slot;
};

// Finds the sample's ids whose keys are among `keys`. `uses` is scratch space.
HWY_INLINE std::span<const Use> FindUses(const Inputs& in, size_t sample, IndexRange keys,
                                         std::vector<Use>& uses) {
  if (uses.size() < in.IdsOf(sample).size()) uses.resize(in.IdsOf(sample).size());
  const uint32_t* offsets = in.offsets + sample * in.slots;
  Use* const first = uses.data();
  Use* next = first;
  for (uint32_t slot = 0, id = offsets[0]; slot < in.slots; ++slot) {
    // Each is written and then perhaps kept, as a branch would often be mispredicted.
    for (const uint32_t end = offsets[slot + 1]; id < end; ++id) {
      *next = {id, slot};
      next += in.places[id] - keys.begin < keys.size() ? 1 : 0;
    }
  }
  return {first, next};
}

void BackwardRowsKernel(const Features& features, const FeatureGradients& upstream, IndexRange keys,
                        float* row_gradients) {
  const Inputs in(features);
  std::fill_n(row_gradients + keys.begin * (1 + in.factors), keys.size() * (1 + in.factors), 0.0F);
  // A linear model has too little work for each id to pay for a list of them.
  if (in.factors == 0) {
    for (size_t sample = 0; sample < in.samples; ++sample) {
      const float output_gradient = upstream.outputs[sample];
      for (auto [id, end] = in.IdsOf(sample); id < end; ++id) {
        if (in.places[id] - keys.begin < keys.size())
          row_gradients[in.places[id]] += output_gradient * in.id_values[id];
      }
    }
    return;
  }
  if (in.has_pairs)
    PrefetchFloats({in.rows + keys.begin * (1 + in.factors), keys.size() * (1 + in.factors)});
  std::vector<Use> scratch;
  for (size_t sample = 0; sample < in.samples; ++sample) {
    const std::span<const Use> uses = FindUses(in, sample, keys, scratch);
    const float output_gradient = upstream.outputs[sample];
    const float* input_gradients =
        upstream.inputs != nullptr ? upstream.inputs + sample * in.network_width() : nullptr;
    if (constexpr size_t kAhead = 2; input_gradients != nullptr && sample + kAhead < in.samples)
      PrefetchFloats({input_gradients + kAhead * in.network_width(), in.network_width()});
    ForEachVector(in.factors, [&](auto tag, size_t first) HWY_ATTR {
      const auto sum = in.has_pairs
                           ? hn::LoadU(tag, upstream.vector_sums + sample * in.factors + first)
                           : hn::Zero(tag);
      for (const auto [id, slot] : uses) {
        const size_t row = in.RowOf(id);
        const size_t place = row + 1 + first;
        const float value = in.id_values[id];
        if (first == 0) row_gradients[row] += output_gradient * value;
        auto gradient = hn::LoadU(tag, row_gradients + place);
        if (in.has_pairs)
          gradient += GradientOfPairs(tag, output_gradient, sum, value, in.rows + place);
        if (input_gradients != nullptr) {
          gradient +=
              hn::Set(tag, value) * hn::LoadU(tag, input_gradients + slot * in.factors + first);
        }
        hn::StoreU(gradient, tag, row_gradients + place);
      }
    });
  }
}

void BackwardColumnsKernel(const Features& features, const FeatureGradients& upstream,
                           float* dense_gradient) {
  const Inputs in(features);
  const ModelLayout& layout = features.layout;
  const float* vectors = features.dense + layout.column_vectors;
  float* weight_gradients = dense_gradient + layout.column_weights;
  float* vector_gradients = dense_gradient + layout.column_vectors;
  std::fill_n(weight_gradients, in.columns, 0.0F);
  if (in.has_pairs) std::fill_n(vector_gradients, in.columns * in.factors, 0.0F);
  float bias_gradient = 0;
  for (size_t sample = 0; sample < in.samples; ++sample) {
    const float output_gradient = upstream.outputs[sample];
    const float* values = in.column_values + sample * in.columns;
    bias_gradient += output_gradient;
    AddScaledToRow(values, output_gradient, in.columns, weight_gradients);
    if (!in.has_pairs) continue;
    ForEachVector(in.factors, [&](auto tag, size_t first) HWY_ATTR {
      const auto sum = hn::LoadU(tag, upstream.vector_sums + sample * in.factors + first);
      for (size_t column = 0; column < in.columns; ++column) {
        const size_t place = column * in.factors + first;
        hn::StoreU(hn::LoadU(tag, vector_gradients + place) +
                       GradientOfPairs(tag, output_gradient, sum, values[column], vectors + place),
                   tag, vector_gradients + place);
      }
    });
  }
  dense_gradient[layout.bias] = bias_gradient;
}

}  // namespace
}  // namespace parashard::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace parashard {

HWY_EXPORT(ForwardKernel);
HWY_EXPORT(BackwardRowsKernel);
HWY_EXPORT(BackwardColumnsKernel);

void ForwardFeatures(const Features& features, IndexRange samples, const FeatureOutputs& out) {
  HWY_DYNAMIC_DISPATCH(ForwardKernel)(features, samples, out);
}

void BackwardRows(const Features& features, const FeatureGradients& upstream, IndexRange keys,
                  float* row_gradients) {
  HWY_DYNAMIC_DISPATCH(BackwardRowsKernel)(features, upstream, keys, row_gradients);
}

void BackwardColumns(const Features& features, const FeatureGradients& upstream,
                     float* dense_gradient) {
  HWY_DYNAMIC_DISPATCH(BackwardColumnsKernel)(features, upstream, dense_gradient);
}

}  // namespace parashard
#endif
