#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "gpu/pass/split_pass.h"
#include "gpu/settings.h"
#include "worker/checkpointing/safepoints.h"
#include "worker/context/trainer_context.h"
#include "worker/train/batch_loop.h"

namespace parashard {

// Trains a built-in model pass by pass, with its rows on the trainers' devices.
class GpuTraining {
 public:
  // All trainers call this. It does not use the servers' tables.
  static absl::StatusOr<std::unique_ptr<GpuTraining>> Start(TrainerContext& team,
                                                            const GpuSettings& settings);

  // Returns once the rows are back on the servers. `next`, if there is one, is the next call's
  // samples unless this one pauses early, and its keys are found meanwhile.
  absl::StatusOr<Pause> Train(const std::vector<TableSpec>& tables, const Model& model,
                              const Schema& schema, const BatchPlan& samples,
                              const std::optional<BatchPlan>& next, Safepoints& safepoints,
                              BatchObserver observe);

 private:
  explicit GpuTraining(TrainerContext& team) : team_(team) {}

  TrainerContext& team_;
  const Interrupt& interrupt_ = team_.interrupt;
  uint64_t memory_ = 0;
  bool has_told_of_split_ = false;
  std::unique_ptr<PassRanks> ranks_;
  Carryover carryover_;
  std::unique_ptr<Planning> ahead_;
};

}  // namespace parashard
