#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "gpu/pass/split_pass.h"
#include "model/model.h"
#include "worker/train/step_loop.h"

namespace parashard {

// Trains a built-in model in GPU passes (use_ps_gpu). This holds what lasts from one pass to the
// next: the device, the rows that are still on it, and the next pass's keys. All calls are
// collective.
class GpuTraining {
 public:
  // Opens the device. Does not use the servers' tables.
  static absl::StatusOr<std::unique_ptr<GpuTraining>> Start(TrainerContext& context,
                                                            const GpuSettings& settings);

  // Fetches the rows of `plan` and returns the executor of its steps, which must not outlive this.
  // Its Finish writes the rows back; destroying it earlier discards the pass.
  //
  // `next` is the following call's plan, if that is known. Its keys are found in the background,
  // and are dropped if this pass pauses early.
  absl::StatusOr<std::unique_ptr<StepExecutor>> BeginPass(const std::vector<TableSpec>& tables,
                                                          const ModelCard& card,
                                                          const BatchPlan& plan,
                                                          const std::optional<BatchPlan>& next);

 private:
  class Executor;

  explicit GpuTraining(TrainerContext& context) : context_(context) {}

  TrainerContext& context_;
  uint64_t memory_ = 0;
  bool has_logged_split_ = false;
  std::unique_ptr<PassRanks> ranks_;
  Carryover carryover_;
  std::unique_ptr<AsyncWorkingSet> next_keys_;
};

}  // namespace parashard
