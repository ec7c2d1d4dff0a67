#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "model/spec.h"

namespace parashard {

// Streaming loss and AUC, with each sample counted by its weight. The state consists of sums, so
// the meters of several trainers are merged by adding them.
class Meter {
 public:
  // AUC comes from two histograms of outputs between -16 and 16, with this many bins. Samples in
  // one bin count as tied: for kFine, those whose outputs differ by about 1e-4.
  static constexpr size_t kCoarse = 1 << 10;
  static constexpr size_t kFine = 1 << 18;

  Meter(Loss loss, size_t bins);
  // From the sums() of meters of this loss, added up.
  Meter(Loss loss, std::vector<double> sums) : loss_(loss), sums_(std::move(sums)) {}

  void Add(std::span<const float> outputs, std::span<const float> labels,
           std::span<const float> weights);

  // Lets the samples that it has seen stand for `samples`. The loss and the AUC stay as they are.
  void Extrapolate(uint64_t samples);

  Loss loss() const { return loss_; }
  const std::vector<double>& sums() const { return sums_; }
  uint64_t samples() const { return static_cast<uint64_t>(sums_[kSamples]); }

  // Log loss or mean squared error. Nullopt if no sample has weight.
  std::optional<double> MeanLoss() const;
  // Nullopt unless there are both positive and negative samples.
  std::optional<double> Auc() const;

  // Samples with neighbouring scores.
  struct Band {
    double weight = 0;
    double predicted = 0;  // Their mean score, to within a bin.
    double observed = 0;   // Their mean label.
  };
  // The reliability diagram: up to `count` bands of about equal weight, by ascending score. Empty
  // for the squared loss.
  std::vector<Band> Reliability(size_t count) const;

 private:
  // After these come the weights of the negatives and the positives, bin by bin.
  enum Sum { kSamples, kWeight, kLoss, kHistogram };

  Loss loss_;
  std::vector<double> sums_;
};

}  // namespace parashard
