#include "model/metrics/grouped_auc.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace parashard {

GroupedAuc GroupedAuc::Of(std::span<Sample> samples) {
  std::ranges::sort(samples, {},
                    [](const Sample& sample) { return std::tuple(sample.group, sample.output); });
  GroupedAuc sums;
  for (size_t i = 0; i < samples.size();) {
    const Key group = samples[i].group;
    const auto is_inside = [&] { return i < samples.size() && samples[i].group == group; };
    double negatives = 0, positives = 0, ordered_pairs = 0;
    while (is_inside()) {
      double tied_negatives = 0, tied_positives = 0;
      const float output = samples[i].output;
      do {
        const float weight = samples[i++].signed_weight;
        (weight < 0 ? tied_negatives : tied_positives) += std::abs(weight);
      } while (is_inside() && samples[i].output == output);
      ordered_pairs += tied_positives * (negatives + tied_negatives / 2);
      negatives += tied_negatives;
      positives += tied_positives;
    }
    if (negatives == 0 || positives == 0) continue;
    sums.weighted_sum += (negatives + positives) * ordered_pairs / (negatives * positives);
    sums.weight += negatives + positives;
  }
  return sums;
}

}  // namespace parashard
