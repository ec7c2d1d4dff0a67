#pragma once

#include <array>
#include <string_view>
#include <utility>

#include "common/clock.h"

namespace parashard {

enum class Activity { kLoading, kPulling, kComputing, kPushing, kWaiting, kSaving };
inline constexpr std::string_view kActivityNames[] = {"loading", "pulling", "computing",
                                                      "pushing", "waiting", "saving"};

// Splits one thread's wall time by activity. Time counts for the activity that was last begun.
class TimeBreakdown {
 public:
  using Totals = std::array<double, std::size(kActivityNames)>;  // In seconds.

  explicit TimeBreakdown(const Clock& clock) : clock_(clock) {}

  void Begin(Activity activity) {
    const Seconds now = clock_.Now();
    const Seconds time = now - std::exchange(since_, now);
    if (activity_ == Activity::kLoading || activity_ == Activity::kComputing) busy_ += time;
    totals_[static_cast<size_t>(std::exchange(activity_, activity))] += time.count();
  }

  // All the time that has gone to the thread's own work, up to the last call of Begin.
  Seconds busy() const { return busy_; }

  // Returns the totals since the last call.
  Totals Take() {
    Begin(activity_);
    return std::exchange(totals_, {});
  }

 private:
  const Clock& clock_;
  Activity activity_ = Activity::kWaiting;
  Seconds since_ = clock_.Now();
  Totals totals_{};
  Seconds busy_{0};
};

}  // namespace parashard
