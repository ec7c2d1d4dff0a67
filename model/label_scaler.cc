#include "model/label_scaler.h"

#include <cmath>

namespace parashard {

void LabelMoments::Add(const Samples& samples, size_t label) {
  for (size_t i = 0; i < samples.size(); ++i)
    Merge({1, samples.weights[i], samples.label(i, label), 0});
}

void LabelMoments::Merge(const LabelMoments& other) {
  if (other.weight == 0) return;
  const double share = other.weight / (weight + other.weight);
  const double distance = other.mean - mean;
  squares += other.squares + distance * distance * weight * share;
  mean += distance * share;
  weight += other.weight;
  count += other.count;
}

LabelScaler LabelScaler::FromMoments(Loss loss, const LabelMoments& moments) {
  if (loss == Loss::kLogistic) return {};
  // If the labels are all alike, their size is the best guess at how far later ones will stray.
  const double deviation =
      moments.varies() ? std::sqrt(moments.squares / moments.weight) : std::abs(moments.mean);
  return {moments.mean, deviation > 0 ? deviation / kDeviation : 1};
}

void LabelScaler::Apply(Samples& samples) const {
  if (is_identity()) return;
  for (float& label : samples.labels) label = (label - offset) / scale;
}

void LabelScaler::RestoreLabels(std::span<float> labels) const {
  const auto zero = static_cast<float>(-offset / scale);
  for (float& label : labels) label = label == zero ? 0 : RestoreOutput(label);
}

double BiasOfMean(Loss loss, const LabelMoments& moments) {
  if (loss == Loss::kSquared) return 0;  // Scaled labels are centred.
  // Half a sample of each class keeps the log odds finite.
  const double positives = moments.mean * moments.count;
  return std::log((positives + 0.5) / (moments.count - positives + 0.5));
}

}  // namespace parashard
