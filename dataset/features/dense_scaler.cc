#include "dataset/features/dense_scaler.h"

#include <algorithm>
#include <cmath>

namespace parashard {
namespace {

constexpr size_t kMomentsPerColumn = 3;

}  // namespace

std::vector<double> DenseScaler::Moments(std::span<const Samples> blocks, size_t columns) {
  std::vector<double> moments(columns * kMomentsPerColumn);
  for (const Samples& block : blocks) {
    for (size_t i = 0; i < block.dense.size(); ++i) {
      if (std::isnan(block.dense[i])) continue;
      const double value = SignedLog(block.dense[i]);
      double* column = &moments[i % columns * kMomentsPerColumn];
      column[0] += 1;
      column[1] += value;
      column[2] += value * value;
    }
  }
  return moments;
}

DenseScaler DenseScaler::FromMoments(std::span<const double> moments) {
  DenseScaler scaler;
  for (size_t i = 0; i < moments.size(); i += kMomentsPerColumn) {
    const double count = std::max(moments[i], 1.0);
    const double mean = moments[i + 1] / count;
    const double variance = moments[i + 2] / count - mean * mean;
    // What is left of a constant column is rounding, which must not be blown up.
    const bool varies = variance > 1e-11 * mean * mean && variance > 0;
    scaler.means.push_back(mean);
    scaler.deviations.push_back(varies ? std::sqrt(variance) : 1);
  }
  scaler.lows.resize(scaler.means.size());
  scaler.highs.resize(scaler.means.size());
  return scaler;
}

void DenseScaler::Apply(Samples& samples) const {
  for (size_t i = 0; i < samples.dense.size(); ++i) {
    float& value = samples.dense[i];
    const size_t column = i % means.size();
    value = std::isnan(value) ? 0 : (SignedLog(value) - means[column]) / deviations[column];
    if (!lows.empty()) value = std::clamp(value, -kLimit, kLimit);
  }
}

void DenseScaler::Widen(std::span<const float> dense) {
  for (size_t first = 0; !lows.empty() && first < dense.size(); first += lows.size()) {
    for (size_t column = 0; column < lows.size(); ++column) {
      lows[column] = std::min(lows[column], dense[first + column]);
      highs[column] = std::max(highs[column], dense[first + column]);
    }
  }
}

void DenseScaler::Clip(std::span<float> dense) const {
  for (size_t first = 0; !lows.empty() && first < dense.size(); first += lows.size()) {
    for (size_t column = 0; column < lows.size(); ++column)
      dense[first + column] = std::clamp(dense[first + column], lows[column], highs[column]);
  }
}

}  // namespace parashard
