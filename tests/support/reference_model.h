#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "common/random.h"
#include "dataset/batch/batch.h"
#include "model/layout.h"
#include "table/parameters.h"
#include "tests/support/matchers.h"

namespace parashard {

// The model as its definition reads, one sample and one pair at a time, in double precision.
struct ReferenceModel {
  using Vector = std::vector<double>;

  double Output(size_t sample) const {
    const Vector& dense = tables[ModelLayout::kDense];
    const size_t factors = layout.factors;
    double output = dense[layout.bias];
    std::vector<std::pair<double, const double*>> features;
    Vector layer(layout.slots * factors);
    for (size_t slot = 0; slot < layout.slots; ++slot) {
      const size_t cell = sample * layout.slots + slot;
      for (size_t id = batch.offsets[cell]; id < batch.offsets[cell + 1]; ++id) {
        const double* row = &tables[ModelLayout::kSparse][batch.rows[id] * (1 + factors)];
        output += batch.row_weights[id] * row[0];
        features.emplace_back(batch.row_weights[id], row + 1);
        for (size_t k = 0; k < factors; ++k)
          layer[slot * factors + k] += batch.row_weights[id] * row[1 + k];
      }
    }
    for (size_t column = 0; column < layout.columns; ++column) {
      const double value = layer.emplace_back(batch.dense[sample * layout.columns + column]);
      output += value * dense[layout.column_weights + column];
      features.emplace_back(value, &dense[layout.column_vectors + column * factors]);
    }
    for (size_t a = 0; spec.has_pairs() && a < features.size(); ++a) {
      for (size_t b = 0; b < a; ++b) {
        output += features[a].first * features[b].first *
                  std::inner_product(features[a].second, features[a].second + factors,
                                     features[b].second, 0.0);
      }
    }
    if (!spec.has_network()) return output;
    for (const auto& [inputs, outputs, weights, biases] : layout.layers) {
      Vector next(outputs);
      for (size_t unit = 0; unit < outputs; ++unit) {
        next[unit] = std::max(
            0.0, std::inner_product(layer.begin(), layer.end(), &dense[weights + unit * inputs],
                                    dense[biases + unit]));
      }
      layer = next;
    }
    return std::inner_product(layer.begin(), layer.end(), &dense[layout.output_weights], output);
  }

  double TotalLoss() const {
    double total = 0;
    for (size_t i = 0; i < batch.size(); ++i) {
      const double output = Output(i);
      const double label = batch.labels[i];
      total += batch.weights[i] * (spec.loss == Loss::kSquared
                                       ? std::pow(output - label, 2)
                                       : std::log(1 + std::exp(label > 0 ? -output : output)));
    }
    return total;
  }

  const ModelSpec& spec;
  const ModelLayout& layout;
  const Batch& batch;
  std::vector<Vector> tables;
};

// Slots of zero to three weighted ids, drawn from so few that they repeat within a sample.
inline Batch RandomBatch(const Schema& schema, size_t samples, Random& random) {
  Batch batch{.keys = std::vector<Key>(schema.slots.empty() ? 0 : 6), .offsets = {0}};
  for (size_t i = 0; i < samples; ++i) {
    batch.labels.push_back(random.Below(2));
    batch.weights.push_back(2 * random.Uniform());
    for (size_t k = 0; k < schema.dense.size(); ++k) batch.dense.push_back(random.Normal());
    for (size_t slot = 0; slot < schema.slots.size(); ++slot) {
      for (uint64_t ids = random.Below(4); ids > 0; --ids) {
        batch.rows.push_back(random.Below(batch.keys.size()));
        batch.row_weights.push_back(random.Normal());
      }
      batch.offsets.push_back(batch.rows.size());
    }
  }
  return batch;
}

inline BatchRows RandomRows(const ModelLayout& layout, const Batch& batch, Random& random) {
  BatchRows rows = {std::vector<float>(batch.keys.size() * layout.row_size()),
                    std::vector<float>(layout.dense_size)};
  for (auto& table : rows) std::ranges::generate(table, [&] { return 0.3 * random.Normal(); });
  return rows;
}

inline Schema SchemaOf(size_t slots, size_t columns) {
  return {std::vector<std::string>(columns), std::vector<Slot>(slots)};
}

// Checks the outputs, and the gradient of every `stride`-th parameter by finite differences.
inline void CheckAgainstReference(const ModelSpec& spec, const Batch& batch,
                                  const ModelLayout& layout, const BatchRows& rows,
                                  std::span<const float> outputs, const BatchRows& gradients,
                                  size_t stride) {
  ReferenceModel reference{spec, layout, batch};
  for (const auto& table : rows) reference.tables.emplace_back(table.begin(), table.end());
  for (size_t i = 0; i < batch.size(); ++i) ASSERT_NEAR(outputs[i], reference.Output(i), 1e-4);

  constexpr double kStep = 1e-7;
  for (size_t table = 0; table < rows.size(); ++table) {
    for (size_t i = 0; i < rows[table].size(); i += stride) {
      double& parameter = reference.tables[table][i];
      parameter += kStep;
      const double above = reference.TotalLoss();
      parameter -= 2 * kStep;
      const double slope = (above - reference.TotalLoss()) / (2 * kStep);
      parameter += kStep;
      ASSERT_NEAR(gradients[table][i], slope, 1e-4 * (1 + std::abs(slope)))
          << "table " << table << ", " << i;
    }
  }
}

}  // namespace parashard
