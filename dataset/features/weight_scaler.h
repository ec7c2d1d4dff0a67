#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "dataset/schema/samples.h"

namespace parashard {

// Normalizes the weights of ids, such as libsvm's values, so that the optimizers' defaults work. An
// id whose weights are amounts (continuous values, such as an income) is standardized as a dense
// column is. All other weights are only clipped. The formula is part of the checkpoint format.
//
// It is fitted in two scans, so that trainers can combine their statistics after each: FindAmounts
// selects the ids, and Measure computes their moments.
struct WeightScaler {
  using SlotId = std::pair<uint32_t, Key>;  // A slot's index, and an id in that slot.
  using Counts = absl::flat_hash_map<SlotId, uint64_t>;

  // Weights are ordinary if their largest magnitude is within these bounds. A frequent id's are
  // amounts even then, as a narrow range such as 1.0 to 1.1 would teach the model nothing.
  static constexpr float kSmallest = 0.01F;
  static constexpr float kLargest = 2;
  // Bounds the size of the rules in a checkpoint.
  static constexpr size_t kMaxAmounts = 16384;

  // A weight w becomes (SignedLog(w) - center) * factor, clipped to [low, high].
  struct Rule {
    double center;
    double factor;
    float low;
    float high;
  };

  // The moments of the signed logarithms of one id's weights.
  struct Moments {
    void Merge(const Moments& other);
    // Whether the typical weight, and not just an odd one, is outside the ordinary bounds.
    bool is_extreme() const;

    double count = 0;
    double sum = 0;
    double squares = 0;
    double min = 0;
    double max = 0;
  };

  // How often each id has a weight other than 1. Those outside the ordinary bounds count for more.
  static Counts FindAmounts(std::span<const Samples> blocks);
  // The kMaxAmounts ids with the highest counts, in an order that depends only on the counts.
  static std::vector<SlotId> MostFrequent(const Counts& counts);
  static std::vector<Moments> Measure(std::span<const Samples> blocks, std::span<const SlotId> ids);
  // The data has `sample_count` samples, with `id_count` ids of any kind among them.
  static WeightScaler FromMoments(std::span<const SlotId> ids, std::span<const Moments> moments,
                                  double sample_count, double id_count);

  // Scales the weights in place. A weight of 0 stays 0, as it stands for an absent id.
  void Apply(Samples& samples) const;

  absl::flat_hash_map<SlotId, Rule> rules;
};

}  // namespace parashard
