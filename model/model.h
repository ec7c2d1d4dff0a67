#pragma once

#include <optional>
#include <span>
#include <vector>

#include "common/concurrency/thread_pool.h"
#include "dataset/batch/batch.h"
#include "model/features.h"
#include "model/layout.h"
#include "model/network.h"
#include "model/spec.h"
#include "table/parameters.h"

namespace parashard {

// The arithmetic of the built-in models, for one label. A sample's features are its weighted ids
// and its dense columns, and its output is the sum of
//   - a bias, and each feature's weight times its value;
//   - in fm and deepfm, the dot product of the vectors of every pair of features;
//   - in wide_deep and deepfm, a ReLU network over the slots' pooled vectors and the columns.
//
// The model holds no parameters, and its results do not depend on the number of threads.
// Not thread-safe.
class Model {
 public:
  Model(const ModelSpec& spec, const Schema& schema, int threads);

  const ModelLayout& layout() const { return layout_; }
  Loss loss() const { return loss_; }
  // The model's threads, for other work between its calls.
  ThreadPool& pool() { return pool_; }

  // `rows` holds the rows of the batch's keys, then the whole dense table.
  void Forward(const Batch& batch, const BatchRows& rows);
  // Also writes the gradients of the batch's summed, weighted loss, shaped as `rows` is. Passing
  // the last call's `gradients` saves allocating and clearing them. `seed` decides the dropout.
  void ForwardAndBackward(const Batch& batch, const BatchRows& rows, BatchRows& gradients,
                          uint64_t seed = 0);

  // The raw outputs for the last batch.
  std::span<const float> outputs() const { return outputs_; }

 private:
  void RunSamples(const Batch& batch, const BatchRows& rows, bool with_backward, uint64_t seed);
  size_t SparseTasks(const Batch& batch) const;
  Features FeaturesOf(const Batch& batch, const BatchRows& rows) const;

  const ModelLayout layout_;
  const Loss loss_;
  const float dropout_;
  const size_t threads_;
  ThreadPool pool_;
  std::optional<ReluNetwork> network_;

  std::vector<float> outputs_;
  std::vector<float> output_gradients_;  // The derivative of the loss by each output.
  std::vector<float> vector_sums_;       // [samples, factors], over a sample's weighted features.
};

}  // namespace parashard
