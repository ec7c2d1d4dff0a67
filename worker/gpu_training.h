#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "gpu/settings.h"
#include "gpu/split_pass.h"
#include "worker/pass.h"
#include "worker/safepoints.h"
#include "worker/team.h"

namespace parashard {

// Trains a built-in model pass by pass, with its rows on the trainers' devices.
class GpuTraining {
 public:
  // All trainers call this. It does not use the servers' tables.
  static absl::StatusOr<std::unique_ptr<GpuTraining>> Start(Team& team,
                                                            const GpuSettings& settings);

  // Returns once the rows are back on the servers. `next`, if there is one, is the next call's
  // samples unless this one pauses early, and its keys are found meanwhile.
  absl::StatusOr<Pause> Train(const std::vector<TableSpec>& tables, const Model& model,
                              const Schema& schema, const PassSamples& samples,
                              const std::optional<PassSamples>& next, Safepoints& safepoints,
                              BatchObserver observe);

 private:
  explicit GpuTraining(Team& team) : team_(team) {}

  Team& team_;
  const Interrupt& interrupt_ = team_.interrupt;
  uint64_t memory_ = 0;
  bool has_told_of_split_ = false;
  std::unique_ptr<PassRanks> ranks_;
  Carryover carryover_;
  std::unique_ptr<Planning> ahead_;
};

}  // namespace parashard
