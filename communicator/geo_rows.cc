#include "communicator/geo_rows.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "table/index/row_ops.h"
#include "table/optimizer/kernels.h"

namespace parashard {

std::vector<Key> GeoRows::MissingKeys(std::span<const Key> keys) const {
  std::vector<Key> missing;
  for (const Key key : keys) {
    const auto found = places_.find(key);
    if (found == places_.end() || rows_[found->second].fresh_in != round_) missing.push_back(key);
  }
  return missing;
}

void GeoRows::Refresh(std::span<const Key> keys, std::span<const float> weights) {
  const size_t dim = spec_.dim;
  for (size_t i = 0; i < keys.size(); ++i) {
    const auto [place, is_new] = places_.try_emplace(keys[i], rows_.size());
    const size_t row = place->second;
    if (is_new) {
      rows_.push_back({keys[i]});
      values_.resize(values_.size() + stride());
      initializer_.FillState(WeightsOf(row) + dim);
    }
    if (std::exchange(rows_[row].fresh_in, round_) == round_) continue;
    CopyRow(&weights[i * dim], dim, WeightsOf(row));
    CopyRow(&weights[i * dim], dim, StartOf(row));
    spec_.optimizer.AcceptWeights(dim, WeightsOf(row));
  }
}

std::vector<float> GeoRows::Read(std::span<const Key> keys) const {
  std::vector<float> weights(keys.size() * spec_.dim);
  for (size_t i = 0; i < keys.size(); ++i) {
    CopyRow(&values_[places_.at(keys[i]) * stride()], spec_.dim, &weights[i * spec_.dim]);
  }
  return weights;
}

void GeoRows::Step(std::span<const Key> keys, std::span<const float> gradients, float scale,
                   std::span<const Counts> counts) {
  ++steps_;
  std::vector<float*> weights(keys.size());
  for (size_t i = 0; i < keys.size(); ++i) {
    const size_t row = places_.at(keys[i]);
    if (std::exchange(rows_[row].last_step, steps_) <= steps_before_round_) stepped_.push_back(row);
    rows_[row].counts += counts.empty() ? kOneShow : counts[i];
    weights[i] = WeightsOf(row);
  }
  UpdateRows(spec_.optimizer, spec_.dim, weights, gradients.data(), scale);
}

GeoRows::Changes GeoRows::EndRound(float share) {
  Changes changes{.values = std::vector<float>(stepped_.size() * spec_.dim)};
  float* out = changes.values.data();
  for (const size_t row : std::exchange(stepped_, {})) {
    changes.keys.push_back(rows_[row].key);
    changes.counts.push_back(std::exchange(rows_[row].counts, {}));
    out = std::transform(WeightsOf(row), WeightsOf(row) + spec_.dim, StartOf(row), out,
                         [&](float now, float start) { return (now - start) * share; });
  }
  ++round_;
  steps_before_round_ = steps_;
  return changes;
}

void GeoRows::EvictHalf() {
  std::vector<size_t> kept(rows_.size());
  std::iota(kept.begin(), kept.end(), 0);
  std::ranges::stable_sort(kept, std::greater(), [&](size_t row) { return rows_[row].last_step; });
  kept.resize(kept.size() / 2);
  std::ranges::sort(kept);
  places_.clear();
  for (size_t row = 0; row < kept.size(); ++row) {
    if (row != kept[row]) CopyRow(WeightsOf(kept[row]), stride(), WeightsOf(row));
    rows_[row] = rows_[kept[row]];
    places_[rows_[row].key] = row;
  }
  rows_.resize(kept.size());
  values_.resize(kept.size() * stride());
}

size_t GeoRows::bytes() const {
  constexpr size_t kIndexBytes = 32;
  return rows_.size() * (sizeof(Row) + stride() * sizeof(float) + kIndexBytes);
}

}  // namespace parashard
