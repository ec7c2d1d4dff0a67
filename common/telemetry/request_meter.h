#pragma once

#include <map>
#include <mutex>
#include <string_view>

#include "common/telemetry/metrics.h"

namespace parashard {

// Records requests by operation, in a latency histogram and an error counter of `metrics`, which
// must outlive the meter. Thread-safe.
class RequestMeter {
 public:
  RequestMeter(Metrics& metrics, const Metric& durations, const Metric& errors)
      : metrics_(metrics), durations_(durations), errors_(errors) {}

  // `operation` must have static storage duration.
  void Record(std::string_view operation, Seconds duration, bool is_success);

 private:
  struct Series {
    prometheus::Histogram* durations = nullptr;
    prometheus::Counter* errors = nullptr;
  };

  Metrics& metrics_;
  const Metric durations_;
  const Metric errors_;
  std::mutex mutex_;
  std::map<std::string_view, Series> series_;
};

}  // namespace parashard
