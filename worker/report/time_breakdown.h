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
    totals_[static_cast<size_t>(std::exchange(activity_, activity))] +=
        (now - std::exchange(since_, now)).count();
  }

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
};

}  // namespace parashard
