#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "model/index_range.h"
#include "model/layout.h"

namespace parashard {

// Work is split at fixed sizes, so that rounding is the same on any number of threads.
inline constexpr size_t kSamplesPerTask = 128;

// A model's multilayer perceptron, and its activations for one batch. `dense` is the dense table.
// Calls for different samples, and different gradient tasks, may run at the same time.
class ReluNetwork {
 public:
  // `layout` must outlive the network.
  explicit ReluNetwork(const ModelLayout& layout);

  // Prepares for a batch. Each hidden unit of a sample is dropped with the probability `dropout`,
  // by a function of `seed`.
  void Begin(size_t samples, float dropout, uint64_t seed);

  // The caller fills the samples' inputs before Forward, and reads their gradients after Backward.
  // Both are shaped [samples, the first layer's inputs].
  float* inputs() { return activations_[0].data(); }
  const float* input_gradients() const { return gradients_[0].data(); }

  // For each layer, from the first. The last adds the network's part to the batch's `outputs`.
  void Forward(size_t layer, IndexRange samples, const float* dense, std::span<float> outputs);
  // For each layer, from the last. `output_gradients` holds the derivative of the loss by each
  // output.
  void Backward(size_t layer, IndexRange samples, const float* dense,
                std::span<const float> output_gradients);

  // After Backward on all samples, these tasks write the network's part of `dense_gradient`.
  size_t gradient_task_count() const { return tasks_.size(); }
  void RunGradientTask(size_t task, float* dense_gradient) const;

 private:
  // Some of a layer's units.
  struct Task {
    size_t layer;
    size_t first;
    size_t count;
  };

  size_t Width(size_t level) const;
  void Drop(size_t layer, size_t sample, std::span<float> activations) const;

  const ModelLayout& layout_;
  std::vector<Task> tasks_;
  // Level 0 is the input, and level l + 1 the output of layer l. Each is [samples, width].
  std::vector<std::vector<float>> activations_;
  std::vector<std::vector<float>> gradients_;  // Above level 0, by the values before the ReLU.
  // The gradients of each layer's biases, then of the output weights: [tasks of samples, width].
  // They are summed while those samples are in the cache.
  std::vector<std::vector<float>> partial_sums_;
  size_t samples_ = 0;
  float dropout_ = 0;
  uint64_t seed_ = 0;
};

}  // namespace parashard
