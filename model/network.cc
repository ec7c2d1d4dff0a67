#include "model/network.h"

#include <algorithm>
#include <numeric>

#include "model/gemm.h"
#include "table/index/row_ops.h"
#include "table/optimizer/kernels.h"

namespace parashard {
namespace {

// Zeroes the gradients of inactive units, and adds the others to `sums`.
void ReluBackward(const float* __restrict activations, size_t units, float* __restrict gradients,
                  float* __restrict sums) {
  for (size_t k = 0; k < units; ++k) {
    const float passed = gradients[k];  // Read either way, so that the loop vectorizes.
    sums[k] += gradients[k] = activations[k] == 0 ? 0 : passed;
  }
}

}  // namespace

ReluNetwork::ReluNetwork(const ModelLayout& layout)
    : layout_(layout),
      activations_(layout.layers.size() + 1),
      gradients_(activations_.size()),
      partial_sums_(activations_.size()) {
  constexpr size_t kUnitsPerTask = 128;
  for (size_t layer = 0; layer < layout.layers.size(); ++layer) {
    const size_t units = layout.layers[layer].outputs;
    const size_t pieces = (units + kUnitsPerTask - 1) / kUnitsPerTask;
    for (size_t piece = 0; piece < pieces; ++piece) {
      const size_t first = units * piece / pieces;
      tasks_.push_back({layer, first, units * (piece + 1) / pieces - first});
    }
  }
}

size_t ReluNetwork::Width(size_t level) const {
  return level == 0 ? layout_.layers[0].inputs : layout_.layers[level - 1].outputs;
}

void ReluNetwork::Begin(size_t samples, float dropout, uint64_t seed) {
  samples_ = samples;
  dropout_ = dropout;
  seed_ = seed;
  const size_t tasks = (samples + kSamplesPerTask - 1) / kSamplesPerTask;
  for (size_t level = 0; level < activations_.size(); ++level) {
    activations_[level].resize(samples * Width(level));
    gradients_[level].resize(samples * Width(level));
    partial_sums_[level].assign(tasks * Width(std::min(level + 1, layout_.layers.size())), 0);
  }
}

// Inverted dropout: the units that stay are scaled up, so scoring needs no change.
void ReluNetwork::Drop(size_t layer, size_t sample, std::span<float> activations) const {
  const uint64_t first = Mix(Mix(seed_ + layer) + sample);
  const auto threshold = static_cast<uint64_t>(dropout_ * 0x1p32);
  for (size_t k = 0; k < activations.size(); ++k)
    activations[k] *= Mix(first + k) >> 32 < threshold ? 0 : 1 / (1 - dropout_);
}

void ReluNetwork::Forward(size_t layer, IndexRange samples, const float* dense,
                          std::span<float> outputs) {
  const auto [inputs, units, weights, biases] = layout_.layers[layer];
  float* out = &activations_[layer + 1][samples.begin * units];
  Multiply({&activations_[layer][samples.begin * inputs], inputs},
           {dense + weights, inputs, /*transposed=*/true}, samples.size(), units, inputs, out);
  for (size_t i = samples.begin; i < samples.end; ++i, out += units) {
    for (size_t k = 0; k < units; ++k) out[k] = std::max(out[k] + dense[biases + k], 0.0F);
    if (dropout_ > 0) Drop(layer, i, {out, units});
    if (layer + 1 == layout_.layers.size())
      outputs[i] += std::inner_product(out, out + units, dense + layout_.output_weights, 0.0F);
  }
}

void ReluNetwork::Backward(size_t layer, IndexRange samples, const float* dense,
                           std::span<const float> output_gradients) {
  const auto [inputs, units, weights, biases] = layout_.layers[layer];
  const size_t sums = samples.begin / kSamplesPerTask * units;
  for (size_t i = samples.begin; i < samples.end; ++i) {
    const float* activations = &activations_[layer + 1][i * units];
    float* gradients = &gradients_[layer + 1][i * units];
    if (constexpr size_t kAhead = 2; i + kAhead < samples.end) {
      PrefetchFloats({activations + kAhead * units, units});
      PrefetchFloats({gradients + kAhead * units, units});
    }
    if (layer + 1 == layout_.layers.size()) {
      const float output_gradient = output_gradients[i];
      for (size_t k = 0; k < units; ++k)
        gradients[k] = output_gradient * dense[layout_.output_weights + k];
      AddScaledToRow(activations, output_gradient, units, &partial_sums_.back()[sums]);
    }
    for (size_t k = 0; dropout_ > 0 && k < units; ++k) gradients[k] *= 1 / (1 - dropout_);
    ReluBackward(activations, units, gradients, &partial_sums_[layer][sums]);
  }
  Multiply({&gradients_[layer + 1][samples.begin * units], units}, {dense + weights, inputs},
           samples.size(), inputs, units, &gradients_[layer][samples.begin * inputs]);
}

void ReluNetwork::RunGradientTask(size_t task, float* dense_gradient) const {
  const auto& [level, first, count] = tasks_[task];
  const auto& [inputs, units, weights, biases] = layout_.layers[level];
  Multiply({&gradients_[level + 1][first], units, /*transposed=*/true},
           {activations_[level].data(), inputs}, count, inputs, samples_,
           dense_gradient + weights + first * inputs);
  std::fill_n(dense_gradient + biases + first, count, 0.0F);
  if (level + 1 == layout_.layers.size())
    std::fill_n(dense_gradient + layout_.output_weights + first, count, 0.0F);
  for (size_t at = first; at < partial_sums_[level].size(); at += units) {
    AddToRow(&partial_sums_[level][at], count, dense_gradient + biases + first);
    if (level + 1 == layout_.layers.size())
      AddToRow(&partial_sums_.back()[at], count, dense_gradient + layout_.output_weights + first);
  }
}

}  // namespace parashard
