#pragma once

// The metrics that both servers (server_metrics.cc) and followers (read_service.cc) publish.

#include <unistd.h>

#include <fstream>

#include "common/telemetry/metrics.h"

namespace parashard {

inline constexpr Metric kRowsMetric{"server_rows", "Rows of a table, in memory or only on disk."};
inline constexpr Metric kDimMetric{"server_table_dim", "Weights in each row of a table."};

inline void AddResidentBytes(CollectedMetrics& collected) {
  double all_pages = 0;
  double resident_pages = 0;
  std::ifstream("/proc/self/statm") >> all_pages >> resident_pages;
  collected.Add({"server_resident_bytes", "Memory of the whole process."},
                resident_pages * getpagesize());
}

}  // namespace parashard
