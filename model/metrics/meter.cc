#include "model/metrics/meter.h"

#include <cmath>

#include "model/loss.h"

namespace parashard {
namespace {

constexpr double kRange = 16;

}  // namespace

Meter::Meter(Loss loss, size_t bins)
    : loss_(loss), sums_(kHistogram + (loss == Loss::kLogistic ? 2 * bins : 0)) {}

void Meter::Add(std::span<const float> outputs, std::span<const float> labels,
                std::span<const float> weights) {
  const size_t bins = (sums_.size() - kHistogram) / 2;
  sums_[kSamples] += outputs.size();
  for (size_t i = 0; i < outputs.size(); ++i) {
    sums_[kWeight] += weights[i];
    sums_[kLoss] += weights[i] * LossOf(loss_, outputs[i], labels[i]);
    if (bins == 0) continue;
    // fmax and fmin also put a NaN in range.
    const double place = (outputs[i] + kRange) / (2 * kRange) * bins;
    const auto bin = static_cast<size_t>(std::fmin(std::fmax(place, 0), bins - 1));
    sums_[kHistogram + 2 * bin + (labels[i] > 0 ? 1 : 0)] += weights[i];
  }
}

void Meter::Extrapolate(uint64_t samples) {
  const double factor = sums_[kSamples] > 0 ? samples / sums_[kSamples] : 0;
  for (double& sum : sums_) sum *= factor;
  sums_[kSamples] = samples;
}

std::optional<double> Meter::MeanLoss() const {
  if (sums_[kWeight] == 0) return std::nullopt;
  return sums_[kLoss] / sums_[kWeight];
}

std::vector<Meter::Band> Meter::Reliability(size_t count) const {
  const size_t bins = (sums_.size() - kHistogram) / 2;
  std::vector<Band> bands(count);
  double below = 0;
  for (size_t bin = 0; bin < bins; ++bin) {
    const double positives = sums_[kHistogram + 2 * bin + 1];
    const double weight = sums_[kHistogram + 2 * bin] + positives;
    if (weight <= 0) continue;
    Band& band = bands[static_cast<size_t>(
        std::fmin((below + weight / 2) / sums_[kWeight] * count, count - 1))];
    band.weight += weight;
    band.predicted += weight * Score(loss_, (bin + 0.5) / bins * 2 * kRange - kRange);
    band.observed += positives;
    below += weight;
  }
  std::erase_if(bands, [](const Band& band) { return band.weight == 0; });
  for (Band& band : bands)
    band = {band.weight, band.predicted / band.weight, band.observed / band.weight};
  return bands;
}

std::optional<double> Meter::Auc() const {
  double negatives = 0;
  double positives = 0;
  double ordered_pairs = 0;
  for (size_t i = kHistogram; i < sums_.size(); i += 2) {
    ordered_pairs += sums_[i + 1] * (negatives + sums_[i] / 2);
    negatives += sums_[i];
    positives += sums_[i + 1];
  }
  if (negatives == 0 || positives == 0) return std::nullopt;
  return ordered_pairs / (negatives * positives);
}

}  // namespace parashard
