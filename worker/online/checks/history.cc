#include "worker/online/checks/history.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <utility>

namespace parashard {
namespace {

constexpr size_t kMostPartitions = 32;

// How many partitions apart those are that stay for a week. It shares no factor with a day's
// passes, so that they come from all times of day.
uint64_t StrideFor(uint32_t passes_a_day) {
  uint64_t stride = (7 * passes_a_day + kMostPartitions - 1) / kMostPartitions;
  while (std::gcd(stride, passes_a_day) > 1) ++stride;
  return stride;
}

void Append(std::span<const Estimate> figures, std::vector<proto::Estimate>& stored) {
  for (const Estimate& figure : figures) stored.emplace_back(figure.value, figure.low, figure.high);
}

void Fill(std::span<Estimate> figures, const proto::Estimate* stored) {
  for (size_t i = 0; i < figures.size(); ++i)
    figures[i] = {stored[i].value(), stored[i].low(), stored[i].high()};
}

}  // namespace

proto::PartitionHistoryT History::Encode() const {
  proto::PartitionHistoryT stored;
  for (const auto& [number, figures] : partitions_) {
    auto& partition = *stored.partitions.emplace_back(std::make_unique<proto::LearntPartitionT>());
    partition.number = number;
    Append(figures.overall, partition.overall);
    for (const Figures::Column& column : figures.columns) Append(column, partition.columns);
  }
  stored.is_seed = is_seed_;
  stored.calibration_low = calibration_low_;
  stored.calibration_high = calibration_high_;
  stored.kept_ids = kept_ids_;
  return stored;
}

absl::Status History::Restore(const proto::PartitionHistoryT& stored, size_t column_count) {
  const auto fits = [&](const auto& partition) {
    return partition->overall.size() == Figures::kOverallCount &&
           partition->columns.size() == column_count * Figures::kColumnCount;
  };
  if (!std::ranges::all_of(stored.partitions, fits) ||
      (!stored.kept_ids.empty() && stored.kept_ids.size() != column_count))
    return Invalid("the history of its partitions does not fit its model");
  partitions_.clear();
  for (const auto& partition : stored.partitions) {
    Figures figures{.columns = std::vector<Figures::Column>(column_count)};
    Fill(figures.overall, partition->overall.data());
    for (size_t i = 0; i < column_count; ++i)
      Fill(figures.columns[i], &partition->columns[i * Figures::kColumnCount]);
    partitions_.push_back({partition->number, std::move(figures)});
  }
  is_seed_ = stored.is_seed;
  calibration_low_ = stored.calibration_low;
  calibration_high_ = stored.calibration_high;
  kept_ids_ = stored.kept_ids;
  return absl::OkStatus();
}

void History::Add(Figures figures, const Estimate& calibration) {
  // Held-out samples are more like their partition than the next one is, so they set no standard.
  if (std::exchange(is_seed_, false)) {
    for (Learnt& seed : partitions_) {
      seed.figures.overall[Figures::kRanking] = {};
      for (Figures::Column& column : seed.figures.columns) column[Figures::kKnown] = {};
    }
  }
  const uint64_t number = partitions_.empty() ? 0 : partitions_.back().number + 1;
  if (partitions_.size() >= kMostPartitions) {
    const uint64_t stride = StrideFor(passes_a_day_);
    const auto between = std::ranges::find_if(
        partitions_, [&](const Learnt& partition) { return partition.number % stride != 0; });
    partitions_.erase(between != partitions_.end() ? between : partitions_.begin());
  }
  partitions_.push_back({number, std::move(figures)});
  // These take 1 in place of an undefined bound.
  calibration_low_ = std::fmin(calibration.low, 1.0F);
  calibration_high_ = std::fmax(calibration.high, 1.0F);
}

void History::Seed(Figures figures, const Estimate& calibration) {
  Clear();
  Add(std::move(figures), calibration);
  is_seed_ = true;
}

void History::NoteShrink(std::vector<float> kept_ids, double score_factor) {
  kept_ids_ = std::move(kept_ids);
  if (!(score_factor > 0)) return;
  calibration_low_ *= std::min(score_factor, 1.0);
  calibration_high_ *= std::max(score_factor, 1.0);
}

bool History::is_settled() const {
  return !partitions_.empty() && partitions_.back().number + 1 >= std::max(passes_a_day_, 7U);
}

Estimate History::MedianOf(absl::FunctionRef<Estimate(const Figures&)> figure) const {
  std::vector<Estimate> all;
  for (const Learnt& partition : partitions_) {
    if (const Estimate one = figure(partition.figures); one.is_defined()) all.push_back(one);
  }
  if (all.empty()) return {};
  const auto at = [&](size_t rank, float Estimate::* part) {
    std::ranges::sort(all, {}, part);
    return all[rank].*part;
  };
  // Of two in the middle, each bound takes the wider.
  const size_t lower = (all.size() - 1) / 2;
  const size_t upper = all.size() / 2;
  return {std::midpoint(at(lower, &Estimate::value), at(upper, &Estimate::value)),
          at(lower, &Estimate::low), at(upper, &Estimate::high)};
}

Estimate History::Usual(Figures::Overall figure) const {
  return MedianOf([&](const Figures& figures) { return figures.overall[figure]; });
}

Estimate History::Usual(size_t column, Figures::OfColumn figure) const {
  const Estimate usual =
      MedianOf([&](const Figures& figures) { return figures.columns[column][figure]; });
  return figure == Figures::kKnown && !kept_ids_.empty() ? usual.Times(kept_ids_[column]) : usual;
}

Estimate History::Range(size_t column, Figures::OfColumn figure) const {
  constexpr float kWidest = 4;
  const Estimate usual = Usual(column, figure);
  Estimate range = usual;
  for (const Learnt& partition : partitions_) {
    const float value = partition.figures.columns[column][figure].value;
    if (value < range.low) range.low = std::max(value, usual.low / kWidest);
    if (value > range.high) range.high = std::min(value, usual.high * kWidest);
  }
  return range;
}

}  // namespace parashard
