#pragma once

#include <string>

#include "worker/report/record.h"

namespace parashard {

// One HTML page that needs no other file and runs no script.
std::string ReportPage(const JobSummary& job, const Records& records);

}  // namespace parashard
