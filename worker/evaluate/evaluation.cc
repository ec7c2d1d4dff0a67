#include "worker/evaluate/evaluation.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "model/loss.h"

namespace parashard {

bool Evaluation::labels_vary() const {
  if (loss_ == Loss::kLogistic) return sums_[kNonzero] > 0 && sums_[kNonzero] < sums_[kWeight];
  // What is left of the variance of equal labels is rounding.
  return ScaledVariance() > 1e-9 * Mean(kScaledSquared);
}

Estimate Evaluation::Rate(double sum, double squares, double z) const {
  if (sums_[kWeight] == 0) return {};
  // What one event adds to the sum. With none, it is taken to be a sample of the usual weight.
  const double unit = sum > 0 && squares > 0 ? squares / sum : Mean(kWeightSquared);
  return Estimate::OfCount(sum / unit, z).Times(unit / sums_[kWeight]);
}

Estimate Evaluation::LabelMean(double z) const {
  // Labels that are all 0 do not tell how large a missing one could be.
  if (loss_ == Loss::kSquared && (sums_[kNegative] > 0 || sums_[kLabel] == 0)) return {};
  return Rate(sums_[kLabel], sums_[kLabelSquared], z);
}

Estimate Evaluation::Ranking(double z) const {
  if (!labels_vary()) return {};
  if (loss_ == Loss::kSquared) {
    const double spread = (Mean(kAA) - Mean(kA) * Mean(kA)) * (Mean(kBB) - Mean(kB) * Mean(kB));
    const double correlation =
        spread > 0 ? (Mean(kAB) - Mean(kA) * Mean(kB)) / std::sqrt(spread) : 0;
    // Where most labels are 0, the others decide the noise.
    const double count = sums_[kNonzero] * sums_[kNonzero] / sums_[kNonzeroSquared];
    return Estimate::Around((1 + correlation) / 2, z / std::sqrt(count) / 2);
  }
  const std::optional<double> auc = scores_.meter.Auc();
  if (!auc) return {};
  // The variance of the Mann-Whitney statistic at chance, which is about the largest that it has.
  const double zeros = sums_[kWeight] - sums_[kNonzero];
  const double variance = (sums_[kNonzeroSquared] / (sums_[kNonzero] * sums_[kNonzero]) +
                           (sums_[kWeightSquared] - sums_[kNonzeroSquared]) / (zeros * zeros)) /
                          12;
  return Estimate::Around(*auc, z * std::sqrt(variance));
}

Estimate Evaluation::MeanLoss(double z) const {
  const std::optional<double> loss = scores_.meter.MeanLoss();
  if (!loss) return {};
  const double variance = std::max(Mean(kLossSquared) - *loss * *loss, 0.0);
  return Estimate::Around(*loss, z * std::sqrt(variance / EffectiveCount()));
}

Estimate Evaluation::Calibration(double mean_score, double z) const {
  const Estimate label = LabelMean(z);
  if (!(mean_score > 0)) return {};
  return Estimate::Between(mean_score / label.high, mean_score / label.value,
                           mean_score / label.low);
}

PartitionStats Evaluation::Summarize(double z) const {
  PartitionStats stats{.calibration = Calibration(mean_score(), z)};
  stats.overall[PartitionStats::kNonzeroLabels] = Rate(sums_[kNonzero], sums_[kNonzeroSquared], z);
  stats.overall[PartitionStats::kRanking] = Ranking(z);
  if (loss_ == Loss::kLogistic) {
    stats.overall[PartitionStats::kZeroLabels] =
        Rate(sums_[kWeight] - sums_[kNonzero], sums_[kWeightSquared] - sums_[kNonzeroSquared], z);
    return stats;
  }
  stats.overall[PartitionStats::kLabelMean] = LabelMean(z);
  const double deviation = scaler_.scale * std::sqrt(std::max(ScaledVariance(), 0.0));
  // A few samples give no usable deviation.
  if (EffectiveCount() >= 30) {
    stats.overall[PartitionStats::kLabelSpan] =
        Estimate::Around(Mean(kLabel), deviation * (1.5 + z / std::sqrt(EffectiveCount())));
  }
  return stats;
}

void Evaluator::Add(const Batch& batch, std::span<const float> outputs) {
  using enum Evaluation::Sum;
  scores_.Add(batch, outputs);
  for (size_t i = 0; i < batch.size(); ++i) {
    const double weight = batch.weights[i];
    const double label = batch.labels[i];
    const double loss = LossOf(loss_, outputs[i], label);
    const auto add = [&](Evaluation::Sum sum, double term) { sums_[sum] += weight * term; };
    add(kWeight, 1);
    add(kWeightSquared, weight);
    add(kNonzero, label != 0 ? 1 : 0);
    add(kNonzeroSquared, label != 0 ? weight : 0);
    add(kNegative, label < 0 ? 1 : 0);
    add(kLabel, label);
    add(kLabelSquared, weight * label * label);
    add(kScore, Score(loss_, outputs[i]));
    add(kLossSquared, loss * loss);
    if (loss_ == Loss::kLogistic) continue;
    const double scaled = (label - scaler_.offset) / scaler_.scale;
    const double a = std::asinh(scaled);
    const double b = std::asinh((outputs[i] - scaler_.offset) / scaler_.scale);
    add(kScaled, scaled);
    add(kScaledSquared, scaled * scaled);
    add(kA, a);
    add(kB, b);
    add(kAA, a * a);
    add(kBB, b * b);
    add(kAB, a * b);
  }
}

absl::StatusOr<Evaluation> Evaluator::Finish(TrainerContext& context) {
  PS_ASSIGN_OR_RETURN(Scores scores, scores_.Finish(context));
  PS_ASSIGN_OR_RETURN(std::vector<double> sums,
                      context.membership.Sum("measure their labels", sums_));
  return Evaluation(loss_, scaler_, std::move(scores), std::move(sums));
}

}  // namespace parashard
