#include "model/model.h"

#include <algorithm>

#include "common/os/flush_denormals.h"
#include "model/loss.h"

namespace parashard {

Model::Model(const ModelSpec& spec, const Schema& schema, int threads)
    : layout_(spec, schema),
      loss_(spec.loss),
      dropout_(spec.dropout),
      threads_(threads),
      pool_(threads) {
  if (spec.has_network()) network_.emplace(layout_);
}

void Model::Forward(const Batch& batch, const BatchRows& rows) {
  RunSamples(batch, rows, /*with_backward=*/false, /*seed=*/0);
}

void Model::ForwardAndBackward(const Batch& batch, const BatchRows& rows, BatchRows& gradients,
                               uint64_t seed) {
  RunSamples(batch, rows, /*with_backward=*/true, seed);
  gradients.resize(rows.size());
  for (size_t table = 0; table < rows.size(); ++table) {
    if (batch.size() == 0) gradients[table].clear();
    gradients[table].resize(rows[table].size());
  }
  if (batch.size() == 0) return;
  const Features features = FeaturesOf(batch, rows);
  const FeatureGradients upstream{output_gradients_.data(), vector_sums_.data(),
                                  network_ ? network_->input_gradients() : nullptr};
  float* dense_gradient = gradients[ModelLayout::kDense].data();
  const size_t network_tasks = network_ ? network_->gradient_task_count() : 0;
  const size_t sparse_tasks = SparseTasks(batch);
  pool_.ParallelFor(network_tasks + sparse_tasks, [&](size_t task) {
    const FlushDenormals flush;
    if (task >= sparse_tasks) return network_->RunGradientTask(task - sparse_tasks, dense_gradient);
    if (task == 0) BackwardColumns(features, upstream, dense_gradient);
    const size_t keys = batch.keys.size();
    BackwardRows(features, upstream, {keys * task / sparse_tasks, keys * (task + 1) / sparse_tasks},
                 gradients[ModelLayout::kSparse].data());
  });
}

// The number of threads that the batch's rows have enough work for. It does not affect the results.
size_t Model::SparseTasks(const Batch& batch) const {
  // Less work than this takes about as long as waking a thread.
  constexpr size_t kFloatsPerTask = 64 << 10;
  return std::clamp<size_t>(batch.rows.size() * layout_.row_size() / kFloatsPerTask, 1, threads_);
}

void Model::RunSamples(const Batch& batch, const BatchRows& rows, bool with_backward,
                       uint64_t seed) {
  outputs_.resize(batch.size());
  output_gradients_.resize(batch.size());
  vector_sums_.resize(batch.size() * layout_.factors);
  if (network_) network_->Begin(batch.size(), with_backward ? dropout_ : 0, seed);
  const Features features = FeaturesOf(batch, rows);
  const size_t layers = layout_.layers.size();
  const size_t forward_stages = std::max<size_t>(layers, 1);
  const size_t stages = forward_stages + (with_backward ? layers : 0);
  const size_t per_task = network_ ? kSamplesPerTask : batch.size() / SparseTasks(batch) + 1;
  const FeatureOutputs out{outputs_.data(), vector_sums_.data(),
                           network_ ? network_->inputs() : nullptr};
  pool_.ParallelStages(
      (batch.size() + per_task - 1) / per_task, stages, [&](size_t task, size_t stage) {
        const FlushDenormals flush;
        const IndexRange samples{task * per_task, std::min(batch.size(), (task + 1) * per_task)};
        if (stage >= forward_stages)
          return network_->Backward(stages - 1 - stage, samples, features.dense, output_gradients_);
        if (stage == 0) ForwardFeatures(features, samples, out);
        if (network_) network_->Forward(stage, samples, features.dense, outputs_);
        if (!with_backward || stage + 1 < forward_stages) return;
        for (size_t i = samples.begin; i < samples.end; ++i) {
          output_gradients_[i] =
              batch.weights[i] * LossGradient(loss_, outputs_[i], batch.labels[i]);
        }
      });
}

Features Model::FeaturesOf(const Batch& batch, const BatchRows& rows) const {
  return {layout_, batch, rows[ModelLayout::kSparse].data(), rows[ModelLayout::kDense].data()};
}

}  // namespace parashard
