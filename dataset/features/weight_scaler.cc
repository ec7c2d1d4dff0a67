#include "dataset/features/weight_scaler.h"

#include <algorithm>
#include <cmath>

#include "dataset/features/dense_scaler.h"

namespace parashard {
namespace {

// The length of a sample's vector of weights, were all of them amounts. The sparse optimizers'
// defaults suit samples of a few dozen plain ids, whose vector is about this long.
constexpr double kSampleNorm = 7;

// A rule is never fitted again, so it must not rest on fewer weights. Until then they are clipped.
constexpr double kMinWeights = 10;

// An id is frequent if it is in so many samples, and in this share of them.
constexpr double kFrequentCount = 100;
constexpr double kFrequentShare = 0.01;

// Calls visit(slot and id, index in samples.ids) for each id whose weight is not 0.
template <typename Visit>
void ForEachId(const Samples& samples, Visit visit) {
  for (size_t cell = 0; cell + 1 < samples.offsets.size(); ++cell) {
    const auto slot = static_cast<uint32_t>(cell % samples.slot_count);
    for (size_t i = samples.offsets[cell]; i < samples.offsets[cell + 1]; ++i) {
      if (samples.id_weight(i) != 0) visit(WeightScaler::SlotId{slot, samples.ids[i]}, i);
    }
  }
}

}  // namespace

void WeightScaler::Moments::Merge(const Moments& other) {
  if (other.count == 0) return;
  min = count == 0 ? other.min : std::min(min, other.min);
  max = count == 0 ? other.max : std::max(max, other.max);
  count += other.count;
  sum += other.sum;
  squares += other.squares;
}

bool WeightScaler::Moments::is_extreme() const {
  const double typical = std::sqrt(squares / count);
  return typical < SignedLog(kSmallest) || typical > SignedLog(kLargest);
}

WeightScaler::Counts WeightScaler::FindAmounts(std::span<const Samples> blocks) {
  constexpr uint64_t kExtremeCount = 1000;
  Counts counts;
  for (const Samples& block : blocks) {
    if (block.id_weights.empty()) continue;
    ForEachId(block, [&](const SlotId& id, size_t i) {
      const float size = std::abs(block.id_weight(i));
      if (size != 1) counts[id] += size < kSmallest || size > kLargest ? kExtremeCount : 1;
    });
  }
  return counts;
}

std::vector<WeightScaler::SlotId> WeightScaler::MostFrequent(const Counts& counts) {
  std::vector<std::pair<uint64_t, SlotId>> ranked;
  ranked.reserve(counts.size());
  for (const auto& [id, count] : counts) ranked.emplace_back(count, id);
  std::sort(ranked.rbegin(), ranked.rend());
  std::vector<SlotId> ids(std::min(ranked.size(), kMaxAmounts));
  for (size_t i = 0; i < ids.size(); ++i) ids[i] = ranked[i].second;
  return ids;
}

std::vector<WeightScaler::Moments> WeightScaler::Measure(std::span<const Samples> blocks,
                                                         std::span<const SlotId> ids) {
  absl::flat_hash_map<SlotId, size_t> indexes;
  for (size_t i = 0; i < ids.size(); ++i) indexes[ids[i]] = i;
  std::vector<Moments> moments(ids.size());
  for (const Samples& block : blocks) {
    ForEachId(block, [&](const SlotId& id, size_t i) {
      const auto index = indexes.find(id);
      if (index == indexes.end()) return;
      const double value = SignedLog(block.id_weight(i));
      moments[index->second].Merge({1, value, value * value, value, value});
    });
  }
  return moments;
}

WeightScaler WeightScaler::FromMoments(std::span<const SlotId> ids,
                                       std::span<const Moments> moments, double sample_count,
                                       double id_count) {
  const double spread = kSampleNorm / std::sqrt(std::max(id_count / sample_count, 1.0));
  WeightScaler scaler;
  for (size_t i = 0; i < ids.size(); ++i) {
    const auto& [count, sum, squares, min, max] = moments[i];
    if (count < kMinWeights) continue;
    const double largest = std::max(-min, max);
    const bool is_ordinary = largest >= SignedLog(kSmallest) && largest <= SignedLog(kLargest);
    if (is_ordinary && count < std::max(kFrequentCount, kFrequentShare * sample_count)) continue;
    // Samples without the id count as zeros. So an id that all samples have is centred, and a rare
    // one is hardly shifted and still is informative by its presence.
    const double center = sum / std::max(sample_count, count);
    const double variance = (squares - 2 * center * sum) / count + center * center;
    // What is left of a constant is rounding, which must not be blown up.
    const bool varies = variance > 1e-11 * center * center;
    const double factor = varies ? spread / std::sqrt(variance) : 1;
    // The rule is never fitted again, so its range leaves a deviation of room for later data.
    const auto bound = [&](double value, double margin) {
      const double limit = DenseScaler::kLimit * spread;
      return static_cast<float>(std::clamp((value - center) * factor + margin, -limit, limit));
    };
    scaler.rules[ids[i]] = {center, factor, bound(min, -spread), bound(max, spread)};
  }
  return scaler;
}

void WeightScaler::Apply(Samples& samples) const {
  if (rules.empty()) {
    for (float& weight : samples.id_weights) weight = std::clamp(weight, -kLargest, kLargest);
    return;
  }
  samples.id_weights.resize(samples.ids.size(), 1);
  ForEachId(samples, [&](const SlotId& id, size_t i) {
    float& weight = samples.id_weights[i];
    const auto found = rules.find(id);
    if (found == rules.end()) {
      weight = std::clamp(weight, -kLargest, kLargest);
      return;
    }
    const auto& [center, factor, low, high] = found->second;
    weight = std::clamp<double>((SignedLog(weight) - center) * factor, low, high);
  });
}

}  // namespace parashard
