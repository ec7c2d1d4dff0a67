#include "model/model.h"

#include <algorithm>

#include "common/os/flush_denormals.h"
#include "model/loss.h"

namespace parashard {

Model::Model(const ModelSpec& spec, const Schema& schema, int threads)
    : layout_(spec, schema), loss_(spec.loss), pool_(threads) {
  if (spec.has_network()) network_.emplace(layout_);
}

void Model::Forward(const Batch& batch, const BatchRows& rows) {
  RunSamples(batch, rows, /*with_backward=*/false);
}

BatchRows Model::ForwardAndBackward(const Batch& batch, const BatchRows& rows) {
  RunSamples(batch, rows, /*with_backward=*/true);
  BatchRows gradients;
  for (const std::vector<float>& table : rows) gradients.emplace_back(table.size());
  if (batch.size() == 0) return gradients;
  float* dense_gradient = gradients[ModelLayout::kDense].data();
  pool_.ParallelFor(1 + (network_ ? network_->gradient_task_count() : 0), [&](size_t task) {
    const FlushDenormals flush;
    if (task > 0) return network_->RunGradientTask(task - 1, dense_gradient);
    const Features features = FeaturesOf(batch, rows);
    for (size_t i = 0; i < batch.size(); ++i) {
      const FeatureGradients upstream{output_gradients_[i],
                                      vector_sums_.data() + i * layout_.factors,
                                      network_ ? network_->input_gradient(i) : nullptr};
      BackwardFeatures(features, i, upstream, gradients[ModelLayout::kSparse].data(),
                       dense_gradient);
    }
  });
  return gradients;
}

void Model::RunSamples(const Batch& batch, const BatchRows& rows, bool with_backward) {
  outputs_.resize(batch.size());
  output_gradients_.resize(batch.size());
  vector_sums_.resize(batch.size() * layout_.factors);
  if (network_) network_->Resize(batch.size());
  const Features features = FeaturesOf(batch, rows);
  const size_t layers = layout_.layers.size();
  const size_t forward_stages = std::max<size_t>(layers, 1);
  const size_t stages = forward_stages + (with_backward ? layers : 0);
  const size_t tasks = (batch.size() + kSamplesPerTask - 1) / kSamplesPerTask;
  pool_.ParallelStages(tasks, stages, [&](size_t task, size_t stage) {
    const FlushDenormals flush;
    const SampleRange samples{task * kSamplesPerTask,
                              std::min(batch.size(), (task + 1) * kSamplesPerTask)};
    if (stage >= forward_stages)
      return network_->Backward(stages - 1 - stage, samples, features.dense, output_gradients_);
    for (size_t i = samples.begin; stage == 0 && i < samples.end; ++i) {
      outputs_[i] = ForwardFeatures(features, i, vector_sums_.data() + i * layout_.factors,
                                    network_ ? network_->input(i) : nullptr);
    }
    if (network_) network_->Forward(stage, samples, features.dense, outputs_);
    if (!with_backward || stage + 1 < forward_stages) return;
    for (size_t i = samples.begin; i < samples.end; ++i) {
      output_gradients_[i] = batch.weights[i] * LossGradient(loss_, outputs_[i], batch.labels[i]);
    }
  });
}

Features Model::FeaturesOf(const Batch& batch, const BatchRows& rows) const {
  return {layout_, batch, rows[ModelLayout::kSparse].data(), rows[ModelLayout::kDense].data()};
}

}  // namespace parashard
