#include "gpu/device_model.h"

#include <utility>

namespace parashard {

DeviceModel::Result DeviceModel::Run(const Device& device, const ModelLayout& layout, Loss loss,
                                     const Batch& batch, const kernels::RowView& rows,
                                     const Floats& dense) {
  if (batch.size() == 0) return {.dense_gradients = device.Zeros<float>(dense.size())};
  DeviceModel model(device, layout, batch, rows, dense);
  model.Forward(loss, batch);
  model.Backward(loss);
  return std::move(model.result_);
}

DeviceModel::DeviceModel(const Device& device, const ModelLayout& layout, const Batch& batch,
                         const kernels::RowView& rows, const Floats& dense)
    : device_(device),
      layout_(layout),
      samples_(batch.size()),
      dense_(dense.data()),
      offsets_(device.Upload(batch.offsets)),
      id_values_(device.Upload(batch.row_weights)),
      columns_(device.Upload(batch.dense)),
      labels_(device.Upload(batch.labels)),
      features_{static_cast<uint32_t>(layout.slots),
                static_cast<uint32_t>(layout.columns),
                static_cast<uint32_t>(layout.factors),
                offsets_.data(),
                id_values_.data(),
                rows,
                columns_.data(),
                layout.has_pairs ? dense_ + layout.column_vectors : nullptr},
      slopes_(PerSample(1)),
      ones_(PerSample(1)),
      result_{PerSample(1),
              device.Allocate<float>(id_values_.size() * kernels::SumSize(layout.row_size())),
              device.Zeros<float>(dense.size())} {}

void DeviceModel::Forward(Loss loss, const Batch& batch) {
  const size_t pair_width = layout_.has_pairs ? layout_.factors : 0;
  vector_sums_ = PerSample(pair_width);
  const Floats pair_terms = PerSample(pair_width);
  activations_.push_back(PerSample(layout_.layers.empty() ? 0 : features_.input_size()));
  Launch(device_, samples_, layout_.factors + layout_.columns,
         kernels::PoolFeatures{features_, activations_[0].data(), vector_sums_.data(),
                               pair_terms.data()});
  const Floats network_outputs = layout_.layers.empty() ? Floats() : ForwardNetwork();
  const Floats weights = device_.Upload(batch.weights);
  Launch(device_, samples_, 1,
         kernels::ScoreSamples{features_, dense_ + layout_.bias, dense_ + layout_.column_weights,
                               pair_terms.data(), network_outputs.data(), loss == Loss::kLogistic,
                               labels_.data(), weights.data(), result_.outputs.data(),
                               slopes_.data(), ones_.data()});
}

DeviceModel::Floats DeviceModel::ForwardNetwork() {
  for (const auto& [inputs, units, weights, biases] : layout_.layers) {
    const Floats out = PerSample(units);
    Multiply({activations_.back().data(), inputs}, {dense_ + weights, inputs, /*transposed=*/true},
             samples_, units, inputs, out.data());
    Launch(device_, samples_, units,
           kernels::Activate{dense_ + biases, static_cast<uint32_t>(units), out.data()});
    activations_.push_back(out);
  }
  const size_t width = layout_.layers.back().outputs;
  Floats outputs = PerSample(1);
  Multiply({activations_.back().data(), width}, {dense_ + layout_.output_weights, 1}, samples_, 1,
           width, outputs.data());
  return outputs;
}

void DeviceModel::Backward(Loss loss) {
  const Floats input_gradients = layout_.layers.empty() ? Floats() : BackwardNetwork();
  Launch(device_, samples_ * layout_.slots, layout_.row_size(),
         kernels::IdGradients{
             features_, slopes_.data(), vector_sums_.data(), input_gradients.data(),
             loss == Loss::kLogistic ? labels_.data() : nullptr, result_.id_sums.data()});
  SumSamples(slopes_, ones_, layout_.bias);
  SumSamples(slopes_, columns_, layout_.column_weights);
  const size_t vector_values = layout_.has_pairs ? layout_.columns * layout_.factors : 0;
  const Floats gradients = PerSample(vector_values);
  Launch(device_, samples_, vector_values,
         kernels::ColumnVectorGradients{features_, slopes_.data(), vector_sums_.data(),
                                        gradients.data()});
  SumSamples(ones_, gradients, layout_.column_vectors);
}

DeviceModel::Floats DeviceModel::BackwardNetwork() {
  const size_t width = layout_.layers.back().outputs;
  SumSamples(slopes_, activations_.back(), layout_.output_weights);
  Floats gradients = PerSample(width);
  Multiply({slopes_.data(), 1}, {dense_ + layout_.output_weights, width}, samples_, width, 1,
           gradients.data());
  for (size_t level = layout_.layers.size(); level-- > 0;) {
    const auto& [inputs, units, weights, biases] = layout_.layers[level];
    Launch(device_, samples_, units,
           kernels::PassActive{activations_[level + 1].data(), static_cast<uint32_t>(units),
                               gradients.data()});
    SumSamples(ones_, gradients, biases);
    Multiply({gradients.data(), units, /*transposed=*/true}, {activations_[level].data(), inputs},
             units, inputs, samples_, result_.dense_gradients.data() + weights);
    const Floats below = PerSample(inputs);
    Multiply({gradients.data(), units}, {dense_ + weights, inputs}, samples_, inputs, units,
             below.data());
    gradients = below;
  }
  return gradients;
}

void DeviceModel::Multiply(MatrixView a, MatrixView b, size_t rows, size_t columns, size_t depth,
                           float* product) const {
  if (!device_.IsFor(rows * columns * depth)) return;
  device_.Check(device_.backend().Multiply(a, b, rows, columns, depth, product));
}

void DeviceModel::SumSamples(const Floats& factors, const Floats& values, size_t offset) const {
  const size_t width = values.size() / samples_;
  Multiply({factors.data(), samples_}, {values.data(), width}, 1, width, samples_,
           result_.dense_gradients.data() + offset);
}

}  // namespace parashard
