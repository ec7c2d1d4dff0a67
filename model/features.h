#pragma once

// The linear part, the factorization machine and the embedding pooling of a model, for one sample.
// These SIMD kernels pick their instruction set at run time, and give the same bits with each.

#include <cstddef>

#include "dataset/batch/batch.h"
#include "model/layout.h"

namespace parashard {

struct Features {
  const ModelLayout& layout;
  const Batch& batch;
  const float* rows;   // Those of the batch's keys.
  const float* dense;  // The dense table.
};

// Returns the sample's output without the network's part. Writes the sum of its weighted vectors to
// `vector_sum`, and the network's input to `input`, unless that is null.
float ForwardFeatures(const Features& features, size_t sample, float* vector_sum, float* input);

struct FeatureGradients {
  float output;  // The derivative of the loss by the sample's output.
  const float* vector_sum;
  const float* input;  // The derivatives by the network's input, or null.
};

// Adds the sample's gradients to those of the rows and of the dense table.
void BackwardFeatures(const Features& features, size_t sample, const FeatureGradients& upstream,
                      float* row_gradients, float* dense_gradient);

}  // namespace parashard
