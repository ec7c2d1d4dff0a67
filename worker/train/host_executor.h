#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "communicator/local_dense_table.h"
#include "model/trainable_model.h"
#include "table/index/shard_order.h"
#include "table/parameters.h"
#include "worker/train/step_loop.h"

namespace parashard {

// Runs a model on the processor: pull, compute, push. It prefetches one step ahead, so the
// next batch's rows travel while a batch is computed.
class HostExecutor final : public StepExecutor {
 public:
  // Scoring pushes nothing, and clips the dense values to the ranges in the card.
  enum class Purpose { kTrain, kScore };
  // Returns the parameters for the interval that begins at `step`. They must last until its end.
  using StartInterval = std::function<absl::StatusOr<Parameters*>(uint64_t step)>;

  // With `local_dense`, which may be null, the parameters hold only the sparse table. The dense one
  // is fetched at the start of each interval, and written back at its end and every few seconds.
  //
  // A step's randomness comes from `seed`, the step's number and its labels.
  HostExecutor(TrainableModel& model, const ModelCard& card, Purpose purpose,
               TrainerContext& context, StartInterval start, LocalDenseTable* local_dense = nullptr,
               uint64_t seed = 0);

  Batch::Ids id_format() const override { return Batch::Ids::kDeduplicated; }
  void BeginInterval(uint64_t step) override { first_step_ = step; }
  absl::Status Step(Batch batch, Emit emit) override;
  absl::Status EndInterval(Emit emit) override;

 private:
  struct Requested {
    Batch batch;
    std::shared_ptr<const BatchKeys> keys;
    uint64_t step;
  };

  absl::Status EnsureStarted();
  absl::Status ComputeRequested(Emit emit);
  absl::Status Learn(const Requested& requested);

  TrainableModel& model_;
  const ModelCard& card_;
  const Purpose purpose_;
  TrainerContext& context_;
  TimeBreakdown& times_ = context_.times;
  const StartInterval start_;
  LocalDenseTable* const local_dense_;
  const uint64_t seed_;
  // Of the tables in `parameters_`. Those of the sparse one are each batch's own.
  BatchKeys keys_ = BatchKeys(1);
  KeyPlans plans_ = KeyPlans(1);
  BatchRows rows_;
  BatchRows gradients_;
  Seconds dense_written_at_{0};
  Parameters* parameters_ = nullptr;  // Null between intervals.
  uint64_t first_step_ = 0;           // Of this interval.
  uint64_t requests_ = 0;             // In this interval.
  std::optional<Requested> requested_;
};

}  // namespace parashard
