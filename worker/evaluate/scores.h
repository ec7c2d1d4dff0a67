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

// A model's metrics on some data, for its first label.
struct Scores {
  // With the calibration that the meter's histogram gives.
  static Scores Estimate(const Meter& meter);

  void AddTo(MetricsRecord& record) const;
  // Adds the points of the reliability diagram.
  void AddReliabilityTo(MetricsRecord& record) const;
  // The mean loss, summed over all labels. Some sample must have weight.
  double total_loss() const;
  // The log loss or the RMSE. Empty if no sample has weight.
  std::optional<double> error() const;
  // "1,000 samples, AUC 0.7012, log loss 0.4520", or with several labels, the metrics of each.
  std::string ToString() const;

  Meter meter;
  std::optional<double> grouped_auc;
  std::optional<double> calibration;  // The sum of the scores, over that of the labels.
  std::string label;                  // Empty unless there are several.
  std::vector<Scores> more;           // Of the other labels.
};

// Accumulates one trainer's part of Scores.
class ScoreAccumulator {
 public:
  // With a `group_slot`, it holds 16 bytes for each sample.
  ScoreAccumulator(const ModelSpec& model, std::optional<size_t> group_slot,
                   size_t bins = Meter::kFine);

  // `outputs` are shaped [labels, samples].
  void Add(const Batch& batch, std::span<const float> outputs);
  // `samples` must not be scaled.
  void AddRow(const Samples& samples, size_t row, std::span<const float> outputs);

  // Of what this accumulator has been given.
  Scores FinishAlone() { return *SumAll(nullptr); }
  // Collective. All trainers get the same result.
  absl::StatusOr<Scores> Finish(TrainerContext& context) { return SumAll(&context); }

 private:
  struct OfLabel {
    void Add(float output, float label, float weight, std::optional<Key> group);
    // Repartitions the samples by group, so that one trainer has all samples of a group.
    absl::Status GatherGroups(Group& trainers, const Interrupt& interrupt);

    std::string name;
    Meter meter;
    double predicted = 0;
    double observed = 0;
    std::vector<GroupedAuc::Sample> grouped;
  };

  // `context` may be null, for one trainer alone.
  absl::StatusOr<Scores> Sum(OfLabel& label, TrainerContext* context) const;
  absl::StatusOr<Scores> SumAll(TrainerContext* context);

  const std::optional<size_t> group_slot_;
  std::vector<OfLabel> labels_;
};

}  // namespace parashard
