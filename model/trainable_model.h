#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "common/concurrency/thread_pool.h"
#include "dataset/batch/batch.h"
#include "model/card.h"
#include "table/parameters.h"

namespace parashard {

inline constexpr size_t kScoringBatchSize = 1024;

// Any model as a job and a predictor see it: a function of a batch and of rows of the card's
// tables. It keeps no weights, so saving, resuming and serving are the same for all models.
//
// `rows` holds the rows of the batch's keys, and then each dense table whole. Not thread-safe.
class TrainableModel {
 public:
  virtual ~TrainableModel() = default;

  // Empty for a built-in model.
  virtual std::vector<TensorInfo> tensors() const { return {}; }
  // The values of a new model's dense tables, at their indexes. They may lack the last row's
  // padding.
  virtual absl::StatusOr<BatchRows> InitialValues() = 0;

  virtual absl::Status Forward(const Batch& batch, const BatchRows& rows) = 0;
  // Also writes the gradients of the batch's summed, weighted loss, shaped as `rows` is. Whatever
  // is random, such as dropout, is a function of `seed`.
  virtual absl::Status ForwardAndBackward(const Batch& batch, const BatchRows& rows, uint64_t seed,
                                          BatchRows& gradients) = 0;
  // The raw outputs for the last batch, as [labels, samples].
  virtual std::span<const float> outputs() const = 0;

  // Threads for other work between its calls.
  virtual ThreadPool& pool() = 0;
};

// Makes the PyTorch module for a card. `seed` is that of the initial values. Thread-safe.
using LoadModule = std::function<absl::StatusOr<std::unique_ptr<TrainableModel>>(
    const ModelCard& card, uint64_t seed, int threads)>;

// Makes a built-in model, or calls `load_module`, which may be null.
absl::StatusOr<std::unique_ptr<TrainableModel>> MakeModel(const ModelCard& card, uint64_t seed,
                                                          int threads,
                                                          const LoadModule& load_module);

}  // namespace parashard
