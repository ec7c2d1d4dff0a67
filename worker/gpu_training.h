#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "communicator/cluster/membership.h"
#include "gpu/settings.h"
#include "gpu/split_pass.h"
#include "worker/pass.h"

namespace parashard {

// Trains a built-in model pass by pass, with its rows on the trainers' devices.
class GpuTraining {
 public:
  // All trainers call this. It does not use the servers' tables.
  static absl::StatusOr<std::unique_ptr<GpuTraining>> Start(const Runtime& runtime,
                                                            Membership& membership,
                                                            const GpuSettings& settings,
                                                            int threads,
                                                            const Cancellation& cancellation);

  // Returns once the rows are back on the servers. `next`, if there is one, is the next call's
  // samples, whose keys are found meanwhile.
  absl::Status Train(TableClient& client, const std::vector<TableSpec>& tables, const Model& model,
                     const Schema& schema, const PassSamples& samples,
                     const std::optional<PassSamples>& next, BatchObserver observe);

  // The other trainers fail once this has ended.
  std::shared_ptr<const World> world() const { return world_; }

 private:
  GpuTraining(const Runtime& runtime, const Cancellation& cancellation)
      : runtime_(runtime), interrupt_([&cancellation] { return cancellation.status(); }) {}

  absl::Status JoinWorld(Membership& membership);
  absl::Status Step(PassCache& cache, const Model& model, const Batch& batch,
                    BatchObserver observe);

  const Runtime& runtime_;
  const Interrupt interrupt_;
  uint64_t memory_ = 0;
  bool has_told_of_split_ = false;
  std::shared_ptr<World> world_;  // Null for a trainer that is alone.
  std::unique_ptr<PassRanks> ranks_;
  std::unique_ptr<Planning> ahead_;
};

}  // namespace parashard
