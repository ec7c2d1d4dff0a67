#pragma once

// The linear part, the factorization machine and the embedding pooling of a model.
// These SIMD kernels pick their instruction set at run time, and give the same bits with each.

#include <cstddef>

#include "dataset/batch/batch.h"
#include "model/index_range.h"
#include "model/layout.h"

namespace parashard {

struct Features {
  const ModelLayout& layout;
  const Batch& batch;
  const float* rows;   // Those of the batch's keys.
  const float* dense;  // The dense table.
};

// Arrays over all samples of a batch.
struct FeatureOutputs {
  float* outputs;      // Without the network's part.
  float* vector_sums;  // [samples, factors], over a sample's weighted vectors.
  float* inputs;       // The network's, or null.
};

// Writes the outputs of `samples`.
void ForwardFeatures(const Features& features, IndexRange samples, const FeatureOutputs& out);

struct FeatureGradients {
  const float* outputs;  // The derivative of the loss by each sample's output.
  const float* vector_sums;
  const float* inputs;  // The derivatives by the network's inputs, or null.
};

// Writes the gradients of the rows of `keys`. Each is summed in the order of the samples, so the
// keys can be shared among threads in any way without changing a bit.
void BackwardRows(const Features& features, const FeatureGradients& upstream, IndexRange keys,
                  float* row_gradients);

// Writes the gradients of the bias, and of the dense columns' weights and vectors.
void BackwardColumns(const Features& features, const FeatureGradients& upstream,
                     float* dense_gradient);

}  // namespace parashard
