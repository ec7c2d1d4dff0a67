#pragma once

#include <cstddef>
#include <cstdint>

#include "common/telemetry/metrics.h"

namespace parashard {

// Records a trainer's progress in its metrics. Thread-safe.
class StepMeter {
 public:
  explicit StepMeter(Metrics& metrics);

  void CountStep(uint64_t samples) const;
  // How many of this trainer's steps the servers are not known to have applied, and how many have
  // not been sent.
  void SetStaleness(uint64_t steps) const;
  void SetQueued(size_t steps) const;

 private:
  prometheus::Counter& steps_;
  prometheus::Counter& samples_;
  prometheus::Gauge& staleness_;
  prometheus::Gauge& queued_;
};

}  // namespace parashard
