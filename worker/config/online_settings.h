#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/clock.h"
#include "table/lifecycle/shrink_rule.h"

namespace parashard {

// One partition of an online job's logs: the data of a day, or of a part of a day. The job file
// calls a day's partitions `passes`, and a partition's name {pass}.
struct Partition {
  auto operator<=>(const Partition&) const = default;

  Day day = 0;
  uint32_t index = 0;  // Within the day.
};

enum class IfLate { kWait, kSkip, kFail };

// The job file's [online] section, which docs/reference/job-file.md explains.
struct OnlineSettings {
  // "20261201/3".
  std::string NameOf(Partition partition) const;
  // Substitutes the partition for {day}, {day:%Y-%m-%d}, {pass} and {pass:02}.
  std::string Fill(const std::string& pattern, Partition partition) const;
  // Returns the partition `count` later, or nullopt if its day cannot be represented.
  std::optional<Partition> After(Partition partition, uint64_t count = 1) const;

  Day first_day = 0;
  std::optional<Day> last_day;
  std::vector<std::string> partition_names;  // online.passes.
  std::string done_file;
  IfLate if_late = IfLate::kWait;
  Seconds late_after{3600};  // The key is "patience".
  std::set<Partition> skip;
  std::set<Partition> accept;
  bool drift_checks = true;
  std::vector<std::string> drift_ignore;  // Columns, as the job spells them.
  uint32_t max_refusals = 3;
  std::optional<double> min_auc;
  std::optional<double> max_loss;
  ShrinkRule shrink;
};

}  // namespace parashard
