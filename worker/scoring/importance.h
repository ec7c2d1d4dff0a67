#pragma once

#include <string>
#include <vector>

#include "common/random.h"
#include "worker/scoring/predictor.h"

namespace parashard {

// Permutation importance (Breiman, 2001): how much a model's error grows when one column's values
// are shuffled among the samples. It is measured on a uniform sample of the data, so the files'
// order does not matter, and the result is the same in every run.
class PermutationImportance {
 public:
  static constexpr size_t kMaxSamples = 100'000;

  struct Column {
    std::string name;
    double importance = 0;  // The rise of the log loss, or of the RMSE.
  };

  explicit PermutationImportance(const Predictor& predictor) : predictor_(predictor) {}

  // `samples` must not be scaled.
  void Add(const Samples& samples);

  // The most important column comes first. Some sample must have weight.
  absl::StatusOr<std::vector<Column>> Finish(int threads, const Interrupt& interrupt);

 private:
  Samples NoSamples() const { return {schema_.dense.size(), schema_.slots.size()}; }
  // Keeps a random half of the samples, and of all later ones.
  void Halve();
  // The kept samples, each with `column` from the sample that `sources` names.
  Samples Permute(const std::string& column, std::span<const uint32_t> sources) const;
  absl::StatusOr<double> ErrorOn(Samples samples, int threads, const Interrupt& interrupt) const;

  const Predictor& predictor_;
  const Schema& schema_ = predictor_.card().schema;
  Random random_{0};
  double rate_ = 1;
  Samples kept_ = NoSamples();
};

}  // namespace parashard
