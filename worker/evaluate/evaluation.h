#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "model/card.h"
#include "worker/evaluate/partition_stats.h"
#include "worker/evaluate/scores.h"

namespace parashard {

// A model's metrics on some samples, with confidence intervals. Weighted samples count by their
// effective sample size. Intervals reach `z` standard errors to each side.
class Evaluation {
 public:
  const Scores& scores() const { return scores_; }
  double mean_score() const { return sums_[kScore] / sums_[kWeight]; }
  bool labels_vary() const;

  // Fills in everything but `columns`.
  PartitionStats Summarize(double z) const;
  Estimate Ranking(double z) const;
  Estimate MeanLoss(double z) const;
  // The calibration that a model with this `mean_score` would have on these labels.
  Estimate Calibration(double mean_score, double z) const;

 private:
  friend class Evaluator;

  // Over the samples, each term times the sample's weight w.
  enum Sum {
    kWeight,
    kWeightSquared,
    kNonzero,
    kNonzeroSquared,  // Of w², where the label is not 0.
    kNegative,
    kLabel,
    kLabelSquared,  // Of (w * label)².
    kScore,
    kLossSquared,
    // The rest are for the squared loss. Of the label as the model scales it:
    kScaled,
    kScaledSquared,
    // Of the asinh of the scaled label, a, and score, b, which keeps outliers from ruling them:
    kA,
    kB,
    kAA,
    kBB,
    kAB,
    kSumCount
  };

  Evaluation(Loss loss, const LabelScaler& scaler, Scores scores, std::vector<double> sums)
      : loss_(loss), scaler_(scaler), scores_(std::move(scores)), sums_(std::move(sums)) {}

  double Mean(Sum sum) const { return sums_[sum] / sums_[kWeight]; }
  double EffectiveCount() const { return sums_[kWeight] * sums_[kWeight] / sums_[kWeightSquared]; }
  double ScaledVariance() const { return Mean(kScaledSquared) - Mean(kScaled) * Mean(kScaled); }
  // The mean of terms that are not negative, from their sum and that of their squares.
  Estimate Rate(double sum, double squares, double z) const;
  Estimate LabelMean(double z) const;

  Loss loss_;
  LabelScaler scaler_;
  Scores scores_;
  std::vector<double> sums_;
};

// Accumulates one trainer's part of an Evaluation.
class Evaluator {
 public:
  // `group_slot` and `bins` are as for a ScoreAccumulator.
  Evaluator(const ModelCard& card, std::optional<size_t> group_slot, size_t bins)
      : loss_(card.spec.loss), scaler_(card.label_scaler), scores_(card.spec, group_slot, bins) {}

  // The labels and outputs are in the data's own unit.
  void Add(const Batch& batch, std::span<const float> outputs);

  // Collective. All trainers get the same result.
  absl::StatusOr<Evaluation> Finish(TrainerContext& context);

 private:
  const Loss loss_;
  const LabelScaler scaler_;
  ScoreAccumulator scores_;
  std::array<double, Evaluation::kSumCount> sums_{};
};

}  // namespace parashard
