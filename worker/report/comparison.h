#pragma once

#include <span>
#include <string>

#include "worker/report/record.h"

namespace parashard {

struct Run {
  JobSummary job;
  Records records;
};

// As many as the charts have colours.
inline constexpr size_t kMaxRuns = 6;

// An HTML page with the results, curves and settings of several runs side by side.
std::string ComparisonPage(std::span<const Run> runs);

}  // namespace parashard
