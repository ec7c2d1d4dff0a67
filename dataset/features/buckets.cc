#include "dataset/features/buckets.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <iterator>
#include <limits>
#include <utility>

namespace parashard {
namespace {

void SortDistinct(std::vector<float>& values) {
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

// With the least and the largest value.
std::vector<float> QuantilesOf(std::span<const float> values, uint32_t parts) {
  std::vector<float> quantiles;
  for (size_t i = 0; i <= parts && !values.empty(); ++i)
    quantiles.push_back(values[std::min(i * values.size() / parts, values.size() - 1)]);
  return quantiles;
}

std::vector<float> FrequentOf(std::span<const float> values) {
  constexpr size_t kFewestRepeats = 10;
  constexpr size_t kMost = 255;
  std::vector<std::pair<size_t, float>> counted;
  for (auto run = values.begin(); run != values.end();) {
    const auto end = std::upper_bound(run, values.end(), *run);
    if (std::cmp_greater_equal(end - run, kFewestRepeats)) counted.emplace_back(end - run, *run);
    run = end;
  }
  std::ranges::sort(counted, std::greater());
  std::vector<float> frequent;
  for (size_t i = 0; i < std::min(counted.size(), kMost); ++i)
    frequent.push_back(counted[i].second);
  std::ranges::sort(frequent);
  return frequent;
}

}  // namespace

Buckets Buckets::OfQuantiles(std::string column, std::span<const float> values, uint32_t count) {
  Buckets buckets{.column = std::move(column), .count = count};
  const std::vector<float> quantiles = QuantilesOf(values, count);
  for (size_t i = 1; i + 1 < quantiles.size(); ++i) {
    // A value that fills a whole bucket, as 0 often does, must not share it with larger ones.
    const auto larger = std::ranges::upper_bound(values, quantiles[i]);
    const bool is_repeat = quantiles[i] == quantiles[i - 1] && larger != values.end();
    buckets.edges.push_back(is_repeat ? *larger : quantiles[i]);
  }
  SortDistinct(buckets.edges);
  return buckets;
}

Buckets Buckets::Fit(std::string column, std::span<const float> values, bool is_small_data) {
  Buckets buckets{std::move(column), QuantilesOf(values, is_small_data ? 8 : 64), is_small_data};
  std::ranges::copy(FrequentOf(values),
                    std::back_inserter(is_small_data ? buckets.frequent : buckets.edges));
  SortDistinct(buckets.edges);
  return buckets;
}

std::vector<float> Buckets::LowerEdges() const {
  std::vector<float> lower = {-std::numeric_limits<float>::infinity()};
  lower.insert(lower.end(), edges.begin(), edges.end());
  return lower;
}

Key Buckets::KeyOf(IdKind kind, float number, const FeatureHasher& hasher) {
  // Adding 0 turns -0 into 0.
  return hasher(static_cast<uint64_t>(kind) << 32 | std::bit_cast<uint32_t>(number + 0.0F));
}

void Buckets::AddIds(float value, const FeatureHasher& hasher, Samples& samples) const {
  using enum IdKind;
  const auto add = [&](IdKind kind, float number, float weight = 1) {
    samples.AddId(KeyOf(kind, number, hasher), weight);
  };
  if (std::isnan(value)) return add(kAbsent, 0);
  const auto above = std::ranges::upper_bound(edges, value);
  if (!interpolates || edges.empty())
    return add(kBucket,
               above == edges.begin() ? -std::numeric_limits<float>::infinity() : above[-1]);
  if (above == edges.begin() || above == edges.end() || value == above[-1]) {
    add(kEdge, above == edges.begin() ? *above : above[-1]);
  } else {
    const double lower = above[-1];
    const auto share = static_cast<float>((value - lower) / (*above - lower));
    add(kEdge, above[-1], 1 - share);
    add(kEdge, *above, share);
  }
  if (std::ranges::binary_search(frequent, value)) add(kFrequent, value);
}

}  // namespace parashard
