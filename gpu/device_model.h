#pragma once

#include <vector>

#include "dataset/batch.h"
#include "gpu/device/launch.h"
#include "model/layout.h"

namespace parashard {

// One batch of a built-in model, forward and backward on a device. See model/model.h.
class DeviceModel {
 public:
  using Floats = DeviceArray<float>;

  struct Result {
    Floats outputs;
    Floats id_sums;          // For each id of the batch, as kernels::Terms takes sums.
    Floats dense_gradients;  // Shaped as the dense table is.
  };

  // The batch has its ids as they come, `rows` has their rows, and `dense` is the dense table.
  static Result Run(const Device& device, const ModelLayout& layout, Loss loss, const Batch& batch,
                    const kernels::RowView& rows, const Floats& dense);

 private:
  DeviceModel(const Device& device, const ModelLayout& layout, const Batch& batch,
              const kernels::RowView& rows, const Floats& dense);

  void Forward(Loss loss, const Batch& batch);
  // Gives the network's part of the outputs.
  Floats ForwardNetwork();
  void Backward(Loss loss);
  // Gives the gradients by the network's inputs.
  Floats BackwardNetwork();

  Floats PerSample(size_t width) const { return device_.Allocate<float>(samples_ * width); }
  void Multiply(MatrixView a, MatrixView b, size_t rows, size_t columns, size_t depth,
                float* product) const;
  // Sets the dense gradients from `offset` on to the sum of the samples' `values` times `factors`.
  void SumSamples(const Floats& factors, const Floats& values, size_t offset) const;

  const Device& device_;
  const ModelLayout& layout_;
  const size_t samples_;
  const float* const dense_;
  const DeviceArray<uint32_t> offsets_;
  const Floats id_values_, columns_, labels_;
  const kernels::Features features_;
  std::vector<Floats> activations_;  // The network's inputs, and then each layer's outputs.
  Floats vector_sums_, slopes_, ones_;
  Result result_;
};

}  // namespace parashard
