#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "common/hash.h"
#include "dataset/schema/schema.h"
#include "model/spec.h"
#include "table/spec.h"

namespace parashard {

// Where a model keeps its parameters. This is part of the checkpoint format.
//
// A row of the sparse table is an id's linear weight, then its vector. The dense table holds all
// else, at the offsets below.
struct ModelLayout {
  // The model's tables, in this order.
  static constexpr size_t kSparse = 0;
  static constexpr size_t kDense = 1;
  static constexpr size_t kBuffers = 2;  // Only of a PyTorch module that has untrained tensors.
  static constexpr const char* kTableNames[] = {"embeddings", "dense", "buffers"};

  static constexpr float kSmallestRange = 0.01F;

  // Chooses the range of new rows for samples with so many ids and dense columns. Small vectors are
  // slow to find the pairs that matter, but each feature's random values add noise to the output.
  static float FitInitialRange(Loss loss, double features);

  struct Layer {
    size_t inputs;
    size_t outputs;
    size_t weights;  // [outputs, inputs]
    size_t biases;   // [outputs]
  };

  ModelLayout(const ModelSpec& spec, const Schema& schema);

  // A new row's values are uniform within `initial_range` of 0.
  std::vector<TableSpec> Tables(const Optimizer& sparse, const Optimizer& dense, uint64_t seed,
                                float initial_range = kSmallestRange) const;

  // The keys of the dense table, and the initial values of all their rows.
  std::vector<Key> DenseKeys() const;
  std::vector<float> InitialDense(uint64_t seed) const;

  size_t row_size() const { return 1 + factors; }

  size_t slots;
  size_t columns;  // Dense features.
  size_t factors;
  bool has_pairs;

  size_t bias = 0;
  size_t column_weights = 1;  // [columns]
  size_t column_vectors = 0;  // [columns, factors], if the model has pairs.
  std::vector<Layer> layers;  // The first reads each slot's pooled vector, then the columns.
  size_t output_weights = 0;  // [the last layer's outputs]
  size_t dense_size = 0;
};

}  // namespace parashard
