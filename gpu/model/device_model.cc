#include "gpu/model/device_model.h"

#include <utility>

namespace parashard {

DeviceModel::DeviceModel(Device device, const ModelLayout& layout, Loss loss,
                         const DeviceBatch& batch, const kernels::RowView& rows, Floats dense)
    : device_(std::move(device)),
      layout_(layout),
      batch_(batch),
      samples_(batch.samples()),
      dense_(std::move(dense)),
      features_{static_cast<uint32_t>(layout.slots),
                static_cast<uint32_t>(layout.columns),
                static_cast<uint32_t>(layout.factors),
                batch.offsets(),
                batch.id_values(),
                rows,
                batch.columns(),
                layout.has_pairs && dense_.data() != nullptr ? dense_.data() + layout.column_vectors
                                                             : nullptr},
      output_gradients_(PerSample(1)),
      ones_(PerSample(1)),
      outputs_(PerSample(1)),
      dense_gradients_(device_.Zeros<float>(dense_.size())),
      id_sums_(device_.Allocate<kernels::Quad>(batch.id_capacity() *
                                               kernels::SumQuads(layout.row_size()))) {
  if (!device_.ShouldRun(samples_)) return;
  Forward(loss);
  Backward(loss);
}

void DeviceModel::Forward(Loss loss) {
  const size_t pair_width = layout_.has_pairs ? layout_.factors : 0;
  vector_sums_ = PerSample(pair_width);
  const Floats pair_terms = PerSample(pair_width);
  activations_.push_back(PerSample(layout_.layers.empty() ? 0 : features_.input_size()));
  Launch(device_, samples_, layout_.factors + layout_.columns,
         kernels::PoolFeatures{features_, activations_[0].data(), vector_sums_.data(),
                               pair_terms.data()});
  const Floats network_outputs = layout_.layers.empty() ? Floats() : ForwardNetwork();
  const float* dense = dense_.data();
  Launch(device_, samples_, 1,
         kernels::ScoreSamples{features_, dense + layout_.bias, dense + layout_.column_weights,
                               pair_terms.data(), network_outputs.data(), loss == Loss::kLogistic,
                               batch_.labels(), batch_.weights(), outputs_.data(),
                               output_gradients_.data(), ones_.data()});
}

DeviceModel::Floats DeviceModel::ForwardNetwork() {
  const float* dense = dense_.data();
  for (const auto& [inputs, units, weights, biases] : layout_.layers) {
    const Floats out = PerSample(units);
    Multiply({activations_.back().data(), inputs}, {dense + weights, inputs, /*transposed=*/true},
             samples_, units, inputs, out.data());
    Launch(device_, samples_, units,
           kernels::BiasAndRelu{dense + biases, static_cast<uint32_t>(units), out.data()});
    activations_.push_back(out);
  }
  const size_t width = layout_.layers.back().outputs;
  Floats outputs = PerSample(1);
  Multiply({activations_.back().data(), width}, {dense + layout_.output_weights, 1}, samples_, 1,
           width, outputs.data());
  return outputs;
}

void DeviceModel::Backward(Loss loss) {
  for (const Floats& activations : activations_) {
    gradients_.push_back(device_.Allocate<float>(activations.size()));
  }
  if (!layout_.layers.empty()) BackwardNetwork();
  Launch(device_, samples_ * layout_.slots, PaddedToFour(layout_.row_size()),
         kernels::IdGradients{
             features_, output_gradients_.data(), vector_sums_.data(), gradients_[0].data(),
             loss == Loss::kLogistic ? batch_.labels() : nullptr, id_sums_.data()});
  vector_gradients_ = PerSample(layout_.has_pairs ? layout_.columns * layout_.factors : 0);
}

void DeviceModel::BackwardNetwork() {
  const float* dense = dense_.data();
  const size_t width = layout_.layers.back().outputs;
  Multiply({output_gradients_.data(), 1}, {dense + layout_.output_weights, width}, samples_, width,
           1, gradients_.back().data());
  for (size_t level = layout_.layers.size(); level-- > 0;) {
    const auto& [inputs, units, weights, biases] = layout_.layers[level];
    float* above = gradients_[level + 1].data();
    Launch(
        device_, samples_, units,
        kernels::ReluBackward{activations_[level + 1].data(), static_cast<uint32_t>(units), above});
    Multiply({above, units}, {dense + weights, inputs}, samples_, inputs, units,
             gradients_[level].data());
  }
}

void DeviceModel::ComputeDenseGradients() const {
  if (!device_.ShouldRun(samples_)) return;
  for (size_t level = 0; level < layout_.layers.size(); ++level) {
    const auto& [inputs, units, weights, biases] = layout_.layers[level];
    const Floats& above = gradients_[level + 1];
    SumSamples(ones_, above, biases);
    Multiply({above.data(), units, /*transposed=*/true}, {activations_[level].data(), inputs},
             units, inputs, samples_, dense_gradients_.data() + weights);
  }
  if (!layout_.layers.empty())
    SumSamples(output_gradients_, activations_.back(), layout_.output_weights);
  SumSamples(output_gradients_, ones_, layout_.bias);
  SumSamples(output_gradients_, UnownedArray(batch_.columns(), samples_ * layout_.columns),
             layout_.column_weights);
  Launch(device_, samples_, vector_gradients_.size() / samples_,
         kernels::ColumnVectorGradients{features_, output_gradients_.data(), vector_sums_.data(),
                                        vector_gradients_.data()});
  SumSamples(ones_, vector_gradients_, layout_.column_vectors);
}

void DeviceModel::Multiply(MatrixView a, MatrixView b, size_t rows, size_t columns, size_t depth,
                           float* product) const {
  if (!device_.ShouldRun(rows * columns * depth)) return;
  device_.CheckLaunch(device_.backend().Multiply(a, b, rows, columns, depth, product));
}

void DeviceModel::SumSamples(const Floats& factors, const Floats& values, size_t offset) const {
  const size_t width = values.size() / samples_;
  Multiply({factors.data(), samples_}, {values.data(), width}, 1, width, samples_,
           dense_gradients_.data() + offset);
}

}  // namespace parashard
