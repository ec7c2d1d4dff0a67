#include "communicator/step_meter.h"

#include "prometheus/counter.h"
#include "prometheus/gauge.h"

namespace parashard {

StepMeter::StepMeter(Metrics& metrics)
    : steps_(metrics.Counter({"trainer_steps_total", "Training steps made."})),
      samples_(metrics.Counter({"trainer_samples_total", "Samples in those steps."})),
      staleness_(metrics.Gauge({"trainer_staleness_steps",
                                "Own steps that the servers had not applied at the last step."})),
      queued_(metrics.Gauge({"trainer_queued_steps", "Steps whose gradients wait to be sent."})) {}

void StepMeter::CountStep(uint64_t samples) const {
  steps_.Increment();
  samples_.Increment(samples);
}

void StepMeter::SetStaleness(uint64_t steps) const { staleness_.Set(steps); }

void StepMeter::SetQueued(size_t steps) const { queued_.Set(steps); }

}  // namespace parashard
