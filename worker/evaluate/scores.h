#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "dataset/batch/batch.h"
#include "model/metrics/grouped_auc.h"
#include "model/metrics/meter.h"
#include "worker/context/trainer_context.h"

namespace parashard {

// With four decimals, or "undefined".
std::string FormatMetric(std::optional<double> value);

// A model's metrics on some data.
struct Scores {
  void AddTo(MetricsRecord& record) const;
  // The log loss or the RMSE. Empty if no sample has weight.
  std::optional<double> error() const;
  // "1,000 samples, AUC 0.7012, log loss 0.4520".
  std::string ToString() const;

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
  // `samples` must not be scaled.
  void AddRow(const Samples& samples, size_t row, float output);

  // Of what this accumulator has been given.
  Scores FinishAlone();
  // Collective. All trainers get the same result.
  absl::StatusOr<Scores> Finish(TrainerContext& context);

 private:
  void AddOne(float output, float label, float weight, std::optional<Key> group);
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
