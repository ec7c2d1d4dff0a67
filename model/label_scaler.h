#pragma once

#include <span>

#include "dataset/schema/samples.h"
#include "model/spec.h"

namespace parashard {

// The weighted mean and variance of labels, by Welford's method, which stays exact for labels that
// are far from 0 and close to each other. Samples of weight 0 are left out.
struct LabelMoments {
  void Add(const Samples& samples, size_t label = 0);
  void Merge(const LabelMoments& other);

  bool varies() const { return squares > 0; }

  double count = 0;
  double weight = 0;
  double mean = 0;
  double squares = 0;  // Of the distances from the mean, weighted.
};

// Maps regression labels of any size to the range in which the optimizers' defaults work, and a
// model's outputs back: label = offset + scale * output. It is the identity for the logistic loss.
struct LabelScaler {
  // The deviation that FromMoments gives the labels, which suits samples of one id. An Adagrad step
  // moves a weight by its learning rate at most, so a small job could not reach labels that lay
  // further apart.
  static constexpr double kDeviation = 0.25;

  static LabelScaler FromMoments(Loss loss, const LabelMoments& moments);

  bool is_identity() const { return offset == 0 && scale == 1; }

  void Apply(Samples& samples) const;
  double RestoreOutput(double output) const { return offset + scale * output; }
  // Undoes Apply, to within rounding. A label of 0 comes back exactly.
  void RestoreLabels(std::span<float> labels) const;

  double offset = 0;
  double scale = 1;
};

// The bias with which a model that has no other weights scores the labels' mean.
double BiasOfMean(Loss loss, const LabelMoments& moments);

}  // namespace parashard
