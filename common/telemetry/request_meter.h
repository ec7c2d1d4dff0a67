#pragma once

#include <map>
#include <string_view>

#include "common/telemetry/metrics.h"

namespace parashard {

// Counts requests by operation, with their durations and failures. Not thread-safe.
class RequestMeter {
 public:
  RequestMeter(Metrics& metrics, const Metric& durations, const Metric& errors)
      : metrics_(metrics), durations_(durations), errors_(errors) {}

  // `operation` must live for ever.
  void Record(std::string_view operation, Seconds duration, bool is_success);

 private:
  struct Series {
    prometheus::Histogram* durations = nullptr;
    prometheus::Counter* errors = nullptr;
  };

  Metrics& metrics_;
  const Metric durations_;
  const Metric errors_;
  std::map<std::string_view, Series> series_;
};

}  // namespace parashard
