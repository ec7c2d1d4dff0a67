#include "worker/online/checks/partition_history.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <utility>

namespace parashard {
namespace {

constexpr size_t kMostPartitions = 32;

// The distance between the partitions that stay for a week. It is coprime to the partitions per
// day, so that they come from all times of day.
uint64_t StrideFor(uint32_t partitions_per_day) {
  uint64_t stride = (7 * partitions_per_day + kMostPartitions - 1) / kMostPartitions;
  while (std::gcd(stride, partitions_per_day) > 1) ++stride;
  return stride;
}

void Append(std::span<const Estimate> stats, std::vector<proto::Estimate>& stored) {
  for (const Estimate& statistic : stats)
    stored.emplace_back(statistic.value, statistic.low, statistic.high);
}

void Fill(std::span<Estimate> stats, const proto::Estimate* stored) {
  for (size_t i = 0; i < stats.size(); ++i)
    stats[i] = {stored[i].value(), stored[i].low(), stored[i].high()};
}

}  // namespace

proto::PartitionHistoryT PartitionHistory::Encode() const {
  proto::PartitionHistoryT stored;
  for (const auto& [number, stats] : partitions_) {
    auto& partition = *stored.partitions.emplace_back(std::make_unique<proto::HistoryEntryT>());
    partition.number = number;
    Append(stats.overall, partition.overall);
    for (const PartitionStats::Column& column : stats.columns) Append(column, partition.columns);
  }
  stored.is_bootstrap = is_bootstrap_;
  stored.calibration_low = calibration_low_;
  stored.calibration_high = calibration_high_;
  stored.kept_ids = kept_ids_;
  return stored;
}

absl::Status PartitionHistory::Restore(const proto::PartitionHistoryT& stored,
                                       size_t column_count) {
  const auto fits = [&](const auto& partition) {
    return partition->overall.size() == PartitionStats::kOverallCount &&
           partition->columns.size() == column_count * PartitionStats::kColumnCount;
  };
  if (!std::ranges::all_of(stored.partitions, fits) ||
      (!stored.kept_ids.empty() && stored.kept_ids.size() != column_count))
    return Invalid("the history of its partitions does not fit its model");
  partitions_.clear();
  for (const auto& partition : stored.partitions) {
    PartitionStats stats{.columns = std::vector<PartitionStats::Column>(column_count)};
    Fill(stats.overall, partition->overall.data());
    for (size_t i = 0; i < column_count; ++i)
      Fill(stats.columns[i], &partition->columns[i * PartitionStats::kColumnCount]);
    partitions_.push_back({partition->number, std::move(stats)});
  }
  is_bootstrap_ = stored.is_bootstrap;
  calibration_low_ = stored.calibration_low;
  calibration_high_ = stored.calibration_high;
  kept_ids_ = stored.kept_ids;
  return absl::OkStatus();
}

void PartitionHistory::Add(PartitionStats stats, const Estimate& calibration) {
  // Held-out samples are more like their partition than the next one is, so they set no standard.
  if (std::exchange(is_bootstrap_, false)) {
    for (Entry& first : partitions_) {
      first.stats.overall[PartitionStats::kRanking] = {};
      for (PartitionStats::Column& column : first.stats.columns)
        column[PartitionStats::kKnown] = {};
    }
  }
  const uint64_t number = partitions_.empty() ? 0 : partitions_.back().number + 1;
  if (partitions_.size() >= kMostPartitions) {
    const uint64_t stride = StrideFor(partitions_per_day_);
    const auto between = std::ranges::find_if(
        partitions_, [&](const Entry& partition) { return partition.number % stride != 0; });
    partitions_.erase(between != partitions_.end() ? between : partitions_.begin());
  }
  partitions_.push_back({number, std::move(stats)});
  // These take 1 in place of an undefined bound.
  calibration_low_ = std::fmin(calibration.low, 1.0F);
  calibration_high_ = std::fmax(calibration.high, 1.0F);
}

void PartitionHistory::Bootstrap(PartitionStats stats, const Estimate& calibration) {
  Clear();
  Add(std::move(stats), calibration);
  is_bootstrap_ = true;
}

void PartitionHistory::MapColumns(std::span<const std::optional<size_t>> sources) {
  const auto map = [&](auto& values, auto of_new_column) {
    const auto before = std::exchange(values, {});
    for (const std::optional<size_t>& source : sources)
      values.push_back(source ? before[*source] : of_new_column);
  };
  for (Entry& partition : partitions_) map(partition.stats.columns, PartitionStats::Column());
  if (!kept_ids_.empty()) map(kept_ids_, 1.0F);
}

void PartitionHistory::NoteShrink(std::vector<float> kept_ids, double score_factor) {
  kept_ids_ = std::move(kept_ids);
  if (!(score_factor > 0)) return;
  calibration_low_ *= std::min(score_factor, 1.0);
  calibration_high_ *= std::max(score_factor, 1.0);
}

bool PartitionHistory::is_settled() const {
  return !partitions_.empty() && partitions_.back().number + 1 >= std::max(partitions_per_day_, 7U);
}

Estimate PartitionHistory::MedianOf(
    absl::FunctionRef<Estimate(const PartitionStats&)> statistic) const {
  std::vector<Estimate> all;
  for (const Entry& partition : partitions_) {
    if (const Estimate one = statistic(partition.stats); one.is_defined()) all.push_back(one);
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

Estimate PartitionHistory::Usual(PartitionStats::Overall statistic) const {
  return MedianOf([&](const PartitionStats& stats) { return stats.overall[statistic]; });
}

Estimate PartitionHistory::Usual(size_t column, PartitionStats::OfColumn statistic) const {
  const Estimate usual =
      MedianOf([&](const PartitionStats& stats) { return stats.columns[column][statistic]; });
  return statistic == PartitionStats::kKnown && !kept_ids_.empty() ? usual.Times(kept_ids_[column])
                                                                   : usual;
}

Estimate PartitionHistory::Range(size_t column, PartitionStats::OfColumn statistic) const {
  constexpr float kWidest = 4;
  const Estimate usual = Usual(column, statistic);
  Estimate range = usual;
  for (const Entry& partition : partitions_) {
    const float value = partition.stats.columns[column][statistic].value;
    if (value < range.low) range.low = std::max(value, usual.low / kWidest);
    if (value > range.high) range.high = std::min(value, usual.high * kWidest);
  }
  return range;
}

}  // namespace parashard
