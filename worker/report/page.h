#pragma once

#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "worker/report/record.h"

namespace parashard {

// What a report says of its job, beside the metrics.
struct JobSummary {
  std::string title;
  std::vector<std::pair<std::string, std::string>> facts;
};

// One HTML page that needs no other file and runs no script.
std::string ReportPage(const JobSummary& job, const std::deque<MetricsRecord>& records);

}  // namespace parashard
