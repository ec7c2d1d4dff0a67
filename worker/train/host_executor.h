#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "model/model.h"
#include "table/parameters.h"
#include "worker/train/step_loop.h"

namespace parashard {

// Runs a built-in model on the processor: pull, compute, push. It prefetches one step ahead, so the
// next batch's rows travel while a batch is computed.
class HostExecutor final : public StepExecutor {
 public:
  // Scoring pushes nothing, and clips the dense values to the ranges in the card.
  enum class Purpose { kTrain, kScore };
  // Returns the parameters for the steps of one interval. They must last until its end.
  using StartInterval = std::function<absl::StatusOr<Parameters*>()>;

  HostExecutor(Model& model, const ModelCard& card, Purpose purpose, TimeBreakdown& times,
               StartInterval start)
      : model_(model), card_(card), purpose_(purpose), times_(times), start_(std::move(start)) {}

  Batch::Ids id_format() const override { return Batch::Ids::kDeduplicated; }
  absl::Status Step(Batch batch, Emit emit) override;
  absl::Status EndInterval(Emit emit) override;

 private:
  struct Requested {
    Batch batch;
    std::shared_ptr<const BatchKeys> keys;
  };

  absl::Status EnsureStarted();
  absl::Status ComputeRequested(Emit emit);

  Model& model_;
  const ModelCard& card_;
  const Purpose purpose_;
  TimeBreakdown& times_;
  const StartInterval start_;
  const std::vector<Key> dense_keys_ = model_.layout().DenseKeys();
  Parameters* parameters_ = nullptr;  // Null between intervals.
  uint64_t requests_ = 0;             // In this interval.
  std::optional<Requested> requested_;
};

}  // namespace parashard
