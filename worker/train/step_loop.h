#pragma once

#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "dataset/batch/batch.h"
#include "dataset/batch/batch_plan.h"
#include "model/card.h"
#include "worker/checkpointing/safepoints.h"
#include "worker/context/trainer_context.h"

namespace parashard {

// A model as the step loop sees it: something that scores batches, or learns from them. An executor
// serves one call of RunSteps, on the trainer's thread.
//
// Steps are pipelined, so a batch's outputs may appear during a later call. The executor passes
// each batch to `emit` once, in order, with the outputs from before its update, and does not use
// the batch afterwards. It may leave out a batch that has no samples.
class StepExecutor {
 public:
  using Emit = absl::FunctionRef<absl::Status(Batch& batch, std::span<const float> outputs)>;

  virtual ~StepExecutor() = default;

  virtual Batch::Ids id_format() const = 0;
  // The steps that this trainer must take. Those after its last sample get empty batches.
  virtual uint64_t CountSteps(const BatchPlan& plan) const { return plan.steps(); }

  // Called before the steps up to each safepoint, with the plan's number of the first.
  virtual void BeginInterval(uint64_t /*step*/) {}
  virtual absl::Status Step(Batch batch, Emit emit) = 0;
  // Called before each safepoint, and before Finish. Afterwards, no other trainer may be waiting
  // for a step of this one.
  virtual absl::Status EndInterval(Emit) { return absl::OkStatus(); }
  // Returns once every batch has been emitted and every update is on the servers.
  virtual absl::Status Finish(Emit, bool /*has_paused_early*/) { return absl::OkStatus(); }
};

// Receives each batch and its outputs, as [labels, samples]. Labels and outputs are in the data's
// own unit.
using BatchObserver = absl::FunctionRef<void(const Batch& batch, std::span<const float> outputs)>;

// The step loop of all training and scoring. Feeds the batches of `plan` to `executor`, and fails
// if the job is cancelled or an output is not finite.
//
// With `safepoints`, which may be null, this is a collective call and may pause before the plan's
// end. All trainers then get the same result.
absl::StatusOr<Pause> RunSteps(TrainerContext& context, const ModelCard& card,
                               StepExecutor& executor, const BatchPlan& plan,
                               Safepoints* safepoints, BatchObserver observe);

// Turns an OutOfRange error, which reports values that are too large or not finite, into "training
// diverged". Returns any other status unchanged.
absl::Status ExplainDivergence(const absl::Status& status);

}  // namespace parashard
