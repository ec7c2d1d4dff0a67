#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <thread>

#include "common/clock.h"
#include "coordinator/membership.h"
#include "dataset/batch/batch.h"
#include "model/metrics/meter.h"

namespace parashard {

// The progress of all trainers together. The loss and AUC are those of the current epoch so far, by
// progressive validation: each batch is scored before it is trained on.
struct Progress {
  uint32_t epoch;  // From 1.
  uint32_t epochs;
  std::optional<double> fraction;  // Of the whole job.
  double samples_per_second;
  std::optional<double> loss;
  std::optional<double> auc;
  std::optional<Seconds> time_left;
  bool ends_epoch;
  Seconds elapsed;
  const Meter& meter;
};

using ProgressView = std::function<void(const Progress&)>;

// Accumulates one trainer's training metrics. A background thread sends them to the coordinator,
// and shows the sums over all trainers. The clock starts at construction.
class ProgressTracker {
 public:
  struct Plan {
    Loss loss;
    uint32_t epochs;
    uint64_t samples_per_epoch;  // Of all trainers. 0 leaves it to the first epoch.
    // What earlier runs of the job did. Only one trainer may pass the `sums` of an unfinished
    // epoch.
    uint32_t epochs_done;
    Seconds time_spent;
    std::vector<double> sums;
  };

  // `view` may be null. It is called on any thread, one call at a time.
  ProgressTracker(Membership& membership, const Clock& clock, Plan plan, ProgressView view);

  void Add(const Batch& batch, std::span<const float> outputs);

  // Collective. Returns all trainers' meter of the epoch so far. `label` names the barrier.
  absl::StatusOr<Meter> SumOverTrainers(const std::string& label);

  // Collective. Returns all trainers' meter of the epoch, and begins the next epoch.
  absl::StatusOr<Meter> EndEpoch();

  // This trainer's sums of the epoch so far.
  std::vector<double> CopySums();

  Seconds elapsed() const { return clock_.Now() - start_; }

 private:
  void Report(const std::stop_token& stop);
  void Show(const Meter& all, bool ends_epoch) const;

  Membership& membership_;
  const Clock& clock_;
  Plan plan_;
  const ProgressView view_;
  const Seconds start_;

  std::mutex mutex_;
  std::condition_variable_any wake_;
  uint32_t epochs_done_;
  // Steps lock only this mutex, so that they never wait for the view. Lock it after `mutex_`.
  std::mutex meter_mutex_;
  Meter meter_;
  std::jthread reporter_;
};

}  // namespace parashard
