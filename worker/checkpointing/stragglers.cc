#include "worker/checkpointing/stragglers.h"

#include <algorithm>
#include <numeric>

namespace parashard {
namespace {

// The share of an interval that must be at stake.
constexpr double kNotable = 0.2;
// A trainer keeps some work, so that it is noticed if it gets faster.
constexpr double kLeastSpeed = 0.05;

std::vector<double> SpeedsIn(std::span<const Stragglers::Work> all) {
  std::vector<double> speeds;
  for (const Stragglers::Work& work : all) speeds.push_back(work.samples / work.busy.count());
  const double mean = std::accumulate(speeds.begin(), speeds.end(), 0.0) / speeds.size();
  for (double& speed : speeds) speed = std::max(speed / mean, kLeastSpeed);
  return speeds;
}

}  // namespace

void Stragglers::Add(std::span<const Work> all) {
  const auto is_idle = [](const Work& work) {
    return work.samples == 0 || work.busy <= Seconds(0);
  };
  if (std::ranges::any_of(all, is_idle)) return;
  const std::vector<double> speeds = SpeedsIn(all);
  // The time of a step now, and at best, in one unit.
  double slowest = 0;
  for (size_t rank = 0; rank < all.size(); ++rank)
    slowest = std::max(slowest, shares_[rank] / speeds[rank]);
  const double best = std::accumulate(shares_.begin(), shares_.end(), 0.0) /
                      std::accumulate(speeds.begin(), speeds.end(), 0.0);
  const Seconds gain = (1 - best / slowest) * std::ranges::max(all, {}, &Work::busy).busy;
  if (gain < kNotable * std::ranges::max(all, {}, &Work::time).time) {
    totals_.clear();
    lost_ = Seconds(0);
    return;
  }
  lost_ += gain;
  totals_.resize(all.size());
  for (size_t rank = 0; rank < all.size(); ++rank) {
    totals_[rank].samples += all[rank].samples;
    totals_[rank].busy += all[rank].busy;
  }
}

std::vector<double> Stragglers::speeds() const { return SpeedsIn(totals_); }

}  // namespace parashard
