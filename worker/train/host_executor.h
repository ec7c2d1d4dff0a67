#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "communicator/local_dense_table.h"
#include "model/model.h"
#include "table/index/shard_order.h"
#include "table/parameters.h"
#include "worker/train/step_loop.h"

namespace parashard {

// Runs a built-in model on the processor: pull, compute, push. It prefetches one step ahead, so the
// next batch's rows travel while a batch is computed.
class HostExecutor final : public StepExecutor {
 public:
  // Scoring pushes nothing, and clips the dense values to the ranges in the card.
  enum class Purpose { kTrain, kScore };
  // Returns the parameters for the interval that begins at `step`. They must last until its end.
  using StartInterval = std::function<absl::StatusOr<Parameters*>(uint64_t step)>;

  // With `local_dense`, which may be null, the parameters hold only the sparse table. The dense one
  // is fetched at the start of each interval, and written back at its end and every few seconds.
  HostExecutor(Model& model, const ModelCard& card, Purpose purpose, TrainerContext& context,
               StartInterval start, LocalDenseTable* local_dense = nullptr)
      : model_(model),
        card_(card),
        purpose_(purpose),
        context_(context),
        start_(std::move(start)),
        local_dense_(local_dense) {}

  Batch::Ids id_format() const override { return Batch::Ids::kDeduplicated; }
  void BeginInterval(uint64_t step) override { first_step_ = step; }
  absl::Status Step(Batch batch, Emit emit) override;
  absl::Status EndInterval(Emit emit) override;

 private:
  struct Requested {
    Batch batch;
    std::shared_ptr<const BatchKeys> keys;
  };

  absl::Status EnsureStarted();
  absl::Status ComputeRequested(Emit emit);
  absl::Status Learn(const Requested& requested);

  Model& model_;
  const ModelCard& card_;
  const Purpose purpose_;
  TrainerContext& context_;
  TimeBreakdown& times_ = context_.times;
  const StartInterval start_;
  LocalDenseTable* const local_dense_;
  const std::vector<Key> dense_keys_ = model_.layout().DenseKeys();
  const std::shared_ptr<const ShardOrder> dense_plan_ = std::make_shared<ShardOrder>(dense_keys_);
  BatchRows rows_ = BatchRows(2);
  BatchRows gradients_;
  Seconds dense_written_at_{0};
  Parameters* parameters_ = nullptr;  // Null between intervals.
  uint64_t first_step_ = 0;           // Of this interval.
  uint64_t requests_ = 0;             // In this interval.
  std::optional<Requested> requested_;
};

}  // namespace parashard
