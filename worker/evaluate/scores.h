#pragma once

#include <optional>
#include <span>
#include <vector>

#include "dataset/batch/batch.h"
#include "model/metrics/grouped_auc.h"
#include "model/metrics/meter.h"
#include "worker/context/trainer_context.h"

namespace parashard {

// A model's metrics on some data, over all trainers.
struct Scores {
  void AddTo(MetricsRecord& record) const;

  Meter meter;
  std::optional<double> grouped_auc;
  std::optional<double> calibration;  // The sum of the scores, over that of the labels.
};

// Accumulates one trainer's part of Scores.
class ScoreAccumulator {
 public:
  // With a `group_slot`, it holds 16 bytes for each sample.
  ScoreAccumulator(Loss loss, std::optional<size_t> group_slot, size_t bins = Meter::kFine)
      : loss_(loss), group_slot_(group_slot), meter_(loss, bins) {}

  void Add(const Batch& batch, std::span<const float> outputs);

  // Collective. All trainers get the same result.
  absl::StatusOr<Scores> Finish(TrainerContext& context);

 private:
  // Repartitions the samples by group, so that one trainer has all samples of a group.
  absl::Status GatherGroups(Group& trainers, const Interrupt& interrupt);

  const Loss loss_;
  const std::optional<size_t> group_slot_;
  Meter meter_;
  double predicted_ = 0;
  double observed_ = 0;
  std::vector<GroupedAuc::Sample> grouped_;
};

}  // namespace parashard
