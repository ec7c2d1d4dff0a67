#include "model/model.h"

#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "common/flush_denormals.h"
#include "model/loss.h"
#include "table/row_ops.h"

namespace parashard {
namespace {

// Work is cut at fixed sizes, so that rounding is the same on any number of threads.
constexpr size_t kSamplesPerTask = 128;

void AddPairTerms(const float* __restrict vector, float value, size_t factors,
                  float* __restrict sum, float* __restrict squares) {
  for (size_t k = 0; k < factors; ++k) {
    const float term = value * vector[k];
    sum[k] += term;
    squares[k] += term * term;
  }
}

// A feature meets all the others, whose vectors add up to `sum` less its own.
void AddPairGradient(const float* __restrict vector, float value, float slope,
                     const float* __restrict sum, size_t factors, float* __restrict gradient) {
  for (size_t k = 0; k < factors; ++k) gradient[k] += slope * value * (sum[k] - value * vector[k]);
}

}  // namespace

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
  float* dense_gradient = gradients[ModelLayout::kDense].data();
  pool_.ParallelFor(1 + (network_ ? network_->gradient_task_count() : 0), [&](size_t task) {
    const FlushDenormals flush;
    if (task > 0) return network_->RunGradientTask(task - 1, slopes_, dense_gradient);
    AddSparseGradients(batch, rows[ModelLayout::kSparse].data(),
                       gradients[ModelLayout::kSparse].data());
    AddColumnGradients(batch, rows[ModelLayout::kDense].data(), dense_gradient);
  });
  return gradients;
}

void Model::RunSamples(const Batch& batch, const BatchRows& rows, bool with_backward) {
  outputs_.resize(batch.size());
  slopes_.resize(batch.size());
  vector_sums_.assign(batch.size() * layout_.factors, 0);
  if (network_) network_->Resize(batch.size());
  const float* dense = rows[ModelLayout::kDense].data();
  pool_.ParallelFor((batch.size() + kSamplesPerTask - 1) / kSamplesPerTask, [&](size_t task) {
    const FlushDenormals flush;
    const SampleRange samples{task * kSamplesPerTask,
                              std::min(batch.size(), (task + 1) * kSamplesPerTask)};
    for (size_t i = samples.begin; i < samples.end; ++i)
      outputs_[i] = ForwardFeatures(batch, rows, i);
    if (network_) network_->Forward(samples, dense, outputs_);
    if (!with_backward) return;
    for (size_t i = samples.begin; i < samples.end; ++i) {
      slopes_[i] = batch.weights[i] * LossSlope(loss_, outputs_[i], batch.labels[i]);
    }
    if (network_) network_->Backward(samples, dense, slopes_);
  });
}

// Gives the output but for the network's part, and fills the network's input.
float Model::ForwardFeatures(const Batch& batch, const BatchRows& rows, size_t sample) {
  const size_t factors = layout_.factors;
  const float* dense = rows[ModelLayout::kDense].data();
  const std::span<float> input = network_ ? network_->input(sample) : std::span<float>();
  std::ranges::fill(input, 0.0F);
  float* sum = vector_sums_.data() + sample * factors;
  absl::InlinedVector<float, 64> squares(factors);

  float output = dense[layout_.bias];
  const uint32_t* offsets = &batch.offsets[sample * layout_.slots];
  for (size_t slot = 0; slot < layout_.slots; ++slot) {
    for (uint32_t id = offsets[slot]; id < offsets[slot + 1]; ++id) {
      const float* row = &rows[ModelLayout::kSparse][batch.rows[id] * layout_.row_size()];
      const float value = batch.row_weights[id];
      output += value * row[0];
      if (layout_.has_pairs) AddPairTerms(row + 1, value, factors, sum, squares.data());
      if (network_) AddScaledToRow(row + 1, value, factors, &input[slot * factors]);
    }
  }
  for (size_t column = 0; column < layout_.columns; ++column) {
    const float value = batch.dense[sample * layout_.columns + column];
    output += value * dense[layout_.column_weights + column];
    if (layout_.has_pairs) {
      AddPairTerms(dense + layout_.column_vectors + column * factors, value, factors, sum,
                   squares.data());
    }
    if (network_) input[layout_.slots * factors + column] = value;
  }
  // The sum over pairs is half of: the square of the sum, less the sum of the squares.
  for (size_t k = 0; k < factors; ++k) output += (sum[k] * sum[k] - squares[k]) / 2;
  return output;
}

void Model::AddSparseGradients(const Batch& batch, const float* rows, float* gradients) const {
  const size_t factors = layout_.factors;
  for (size_t sample = 0; sample < batch.size(); ++sample) {
    const float slope = slopes_[sample];
    const float* sum = vector_sums_.data() + sample * factors;
    const float* pooled = network_ ? network_->input_gradient(sample) : nullptr;
    const uint32_t* offsets = &batch.offsets[sample * layout_.slots];
    for (size_t slot = 0; slot < layout_.slots; ++slot) {
      for (uint32_t id = offsets[slot]; id < offsets[slot + 1]; ++id) {
        const size_t at = batch.rows[id] * layout_.row_size();
        const float value = batch.row_weights[id];
        gradients[at] += slope * value;
        if (layout_.has_pairs)
          AddPairGradient(rows + at + 1, value, slope, sum, factors, gradients + at + 1);
        if (pooled != nullptr)
          AddScaledToRow(pooled + slot * factors, value, factors, gradients + at + 1);
      }
    }
  }
}

void Model::AddColumnGradients(const Batch& batch, const float* dense, float* gradients) const {
  const size_t factors = layout_.factors;
  for (size_t sample = 0; sample < batch.size(); ++sample) {
    const float slope = slopes_[sample];
    const float* values = batch.dense.data() + sample * layout_.columns;
    gradients[layout_.bias] += slope;
    AddScaledToRow(values, slope, layout_.columns, gradients + layout_.column_weights);
    for (size_t column = 0; layout_.has_pairs && column < layout_.columns; ++column) {
      const size_t at = layout_.column_vectors + column * factors;
      AddPairGradient(dense + at, values[column], slope, &vector_sums_[sample * factors], factors,
                      gradients + at);
    }
  }
}

}  // namespace parashard
