#include "common/telemetry/request_meter.h"

#include "prometheus/counter.h"
#include "prometheus/histogram.h"

namespace parashard {

void RequestMeter::Record(std::string_view operation, Seconds duration, bool is_success) {
  const std::lock_guard lock(mutex_);
  Series& series = series_[operation];
  if (series.durations == nullptr) {
    const Labels labels = {{"operation", std::string(operation)}};
    series = {&metrics_.DurationHistogram(durations_, labels), &metrics_.Counter(errors_, labels)};
  }
  series.durations->Observe(duration.count());
  if (!is_success) series.errors->Increment();
}

}  // namespace parashard
