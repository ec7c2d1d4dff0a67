#pragma once

#include <vector>

#include "gpu/model/device_batch.h"

namespace parashard {

// One batch of a built-in model, forward and backward on a device. See model/model.h.
//
// The gradients by the ids' rows come first, so that they can travel to other trainers while those
// by the dense table are computed.
class DeviceModel {
 public:
  using Floats = DeviceArray<float>;

  // Does all allocations, the forward pass, and the backward pass as far as the ids. `rows` has the
  // rows of the batch's ids, and `dense` is the dense table. `batch` and `layout` must outlive
  // this.
  DeviceModel(Device device, const ModelLayout& layout, Loss loss, const DeviceBatch& batch,
              const kernels::RowView& rows, Floats dense);

  void ComputeDenseGradients() const;

  const Floats& outputs() const { return outputs_; }
  // For each id of the batch, as kernels::Terms takes sums.
  const DeviceArray<kernels::Quad>& id_sums() const { return id_sums_; }
  // Shaped as the dense table is.
  const Floats& dense_gradients() const { return dense_gradients_; }

 private:
  void Forward(Loss loss);
  // Returns the network's part of the outputs.
  Floats ForwardNetwork();
  void Backward(Loss loss);
  void BackwardNetwork();

  Floats PerSample(size_t width) const { return device_.Allocate<float>(samples_ * width); }
  void Multiply(MatrixView a, MatrixView b, size_t rows, size_t columns, size_t depth,
                float* product) const;
  // Sets the dense gradients from `offset` on to the sum of the samples' `values` times `factors`.
  void SumSamples(const Floats& factors, const Floats& values, size_t offset) const;

  const Device device_;
  const ModelLayout& layout_;
  const DeviceBatch& batch_;
  const size_t samples_;
  const Floats dense_;
  const kernels::Features features_;
  // The network's inputs and then each layer's outputs, and the gradients by them.
  std::vector<Floats> activations_, gradients_;
  Floats vector_sums_, vector_gradients_, output_gradients_, ones_, outputs_, dense_gradients_;
  DeviceArray<kernels::Quad> id_sums_;
};

}  // namespace parashard
