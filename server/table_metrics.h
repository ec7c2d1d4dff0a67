#pragma once

// The metrics that servers and followers share.

#include <unistd.h>

#include <fstream>

#include "common/telemetry/metrics.h"

namespace parashard {

inline constexpr Metric kRowsMetric{"server_rows", "Rows of a table, in memory or only on disk."};
inline constexpr Metric kDimMetric{"server_table_dim", "Weights in each row of a table."};

inline void AddResidentBytes(Readings& readings) {
  double all_pages = 0;
  double resident_pages = 0;
  std::ifstream("/proc/self/statm") >> all_pages >> resident_pages;
  readings.Add({"server_resident_bytes", "Memory of the whole process."},
               resident_pages * getpagesize());
}

}  // namespace parashard
