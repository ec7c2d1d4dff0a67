#pragma once

// What the built-in models do between their matrix products. See model/model.h.

#include <cmath>

#include "gpu/kernels/runs.h"

namespace parashard::kernels {

// A batch, and the parameters that its features are multiplied with.
struct Features {
  PS_HOST_DEVICE size_t input_size() const { return size_t{slots} * factors + columns; }

  uint32_t slots;
  uint32_t columns;
  uint32_t factors;
  const uint32_t* offsets;  // Of the ids of each slot of each sample.
  const float* id_values;
  RowView rows;
  const float* column_values;   // [samples, columns]
  const float* column_vectors;  // [columns, factors], or null if the model has no pairs.
};

// Items: samples. Lanes: the factors, and then the columns.
struct PoolFeatures {
  PS_HOST_DEVICE void operator()(size_t sample, uint32_t lane) const {
    const auto& f = features;
    const float* values = f.column_values + sample * f.columns;
    float* input = inputs != nullptr ? inputs + sample * f.input_size() : nullptr;
    if (lane >= f.factors) {
      const uint32_t column = lane - f.factors;
      if (input != nullptr) input[size_t{f.slots} * f.factors + column] = values[column];
      return;
    }
    float sum = 0;
    float squares = 0;
    const uint32_t* offsets = f.offsets + sample * f.slots;
    for (size_t slot = 0; slot < f.slots; ++slot) {
      float pooled = 0;
      for (uint32_t id = offsets[slot]; id < offsets[slot + 1]; ++id) {
        const float term = f.id_values[id] * f.rows[id][1 + lane];
        pooled += term;
        squares += term * term;
      }
      sum += pooled;
      if (input != nullptr) input[slot * f.factors + lane] = pooled;
    }
    if (f.column_vectors == nullptr) return;
    for (size_t column = 0; column < f.columns; ++column) {
      const float term = values[column] * f.column_vectors[column * f.factors + lane];
      sum += term;
      squares += term * term;
    }
    vector_sums[sample * f.factors + lane] = sum;
    pair_terms[sample * f.factors + lane] = (sum * sum - squares) / 2;
  }

  Features features;
  float* inputs;       // Of the network, or null if there is none.
  float* vector_sums;  // [samples, factors], with pairs.
  float* pair_terms;   // Likewise.
};

// Items: samples. Lanes: units.
struct BiasAndRelu {
  PS_HOST_DEVICE void operator()(size_t sample, uint32_t unit) const {
    float& value = values[sample * units + unit];
    value += biases[unit];
    if (value < 0) value = 0;
  }

  const float* biases;
  uint32_t units;
  float* values;
};

// Items: samples.
struct ScoreSamples {
  PS_HOST_DEVICE void operator()(size_t sample, uint32_t) const {
    const auto& f = features;
    float output = *bias + (network_outputs != nullptr ? network_outputs[sample] : 0);
    for (uint32_t id = f.offsets[sample * f.slots]; id < f.offsets[(sample + 1) * f.slots]; ++id) {
      output += f.id_values[id] * f.rows[id][0];
    }
    for (uint32_t column = 0; column < f.columns; ++column) {
      output += f.column_values[sample * f.columns + column] * column_weights[column];
    }
    for (uint32_t k = 0; f.column_vectors != nullptr && k < f.factors; ++k) {
      output += pair_terms[sample * f.factors + k];
    }
    outputs[sample] = output;
    const float output_gradient =
        is_logistic ? 1 / (1 + expf(-output)) - labels[sample] : 2 * (output - labels[sample]);
    output_gradients[sample] = weights[sample] * output_gradient;
    ones[sample] = 1;
  }

  Features features;
  const float* bias;
  const float* column_weights;
  const float* pair_terms;
  const float* network_outputs;  // May be null.
  bool is_logistic;
  const float* labels;
  const float* weights;
  float* outputs;
  float* output_gradients;  // The derivative of the loss by each output.
  float* ones;              // A product with these sums over the samples.
};

// Items: samples. Lanes: units. Turns the gradients by a ReLU's outputs into those by its inputs.
struct ReluBackward {
  PS_HOST_DEVICE void operator()(size_t sample, uint32_t unit) const {
    if (activations[sample * units + unit] == 0) gradients[sample * units + unit] = 0;
  }

  const float* activations;
  uint32_t units;
  float* gradients;
};

// Items: the slots of all samples. Lanes: the padded columns of a row. Gives a sum for each id.
struct IdGradients {
  PS_HOST_DEVICE void operator()(uint32_t bag, uint32_t column) const {
    const auto& f = features;
    const size_t sample = bag / f.slots;
    const float output_gradient = output_gradients[sample];
    for (uint32_t id = f.offsets[bag]; id < f.offsets[bag + 1]; ++id) {
      auto* sum = reinterpret_cast<float*>(sums + size_t{id} * SumQuads(1 + f.factors));
      const float value = f.id_values[id];
      if (column == 0) {
        sum[0] = output_gradient * value;
        sum[PaddedToFour(1 + f.factors)] = 1;
        sum[PaddedToFour(1 + f.factors) + 1] = clicks != nullptr ? clicks[sample] : 0;
        continue;
      }
      if (column > f.factors) {
        sum[column] = 0;
        continue;
      }
      const uint32_t k = column - 1;
      float gradient = 0;
      if (f.column_vectors != nullptr) {
        gradient =
            output_gradient * (vector_sums[sample * f.factors + k] - value * f.rows[id][column]);
      }
      if (input_gradients != nullptr) {
        gradient += input_gradients[sample * f.input_size() + bag % f.slots * f.factors + k];
      }
      sum[column] = value * gradient;
    }
  }

  Features features;
  const float* output_gradients;
  const float* vector_sums;
  const float* input_gradients;  // Null if there is no network.
  const float* clicks;           // Null for none.
  Quad* sums;
};

// Items: samples. Lanes: the values of the columns' vectors. Gives each sample's gradients of
// those.
struct ColumnVectorGradients {
  PS_HOST_DEVICE void operator()(size_t sample, uint32_t lane) const {
    const auto& f = features;
    const float value = f.column_values[sample * f.columns + lane / f.factors];
    const float sum = vector_sums[sample * f.factors + lane % f.factors];
    gradients[sample * f.columns * f.factors + lane] =
        output_gradients[sample] * value * (sum - value * f.column_vectors[lane]);
  }

  Features features;
  const float* output_gradients;
  const float* vector_sums;
  float* gradients;
};

}  // namespace parashard::kernels
