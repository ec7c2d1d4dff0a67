#include "worker/report/progress.h"

#include <algorithm>
#include <utility>

namespace parashard {

ProgressTracker::ProgressTracker(Membership& membership, const Clock& clock, Plan plan,
                                 ProgressView view)
    : membership_(membership),
      clock_(clock),
      plan_(std::move(plan)),
      view_(std::move(view)),
      start_(clock.Now() - plan_.time_spent),
      epochs_done_(plan_.epochs_done),
      meter_(plan_.sums.empty() ? Meter(plan_.loss, Meter::kCoarse)
                                : Meter(plan_.loss, plan_.sums)),
      reporter_([this](const std::stop_token& stop) { Report(stop); }) {}

void ProgressTracker::Add(const Batch& batch, std::span<const float> outputs) {
  const std::lock_guard lock(meter_mutex_);
  meter_.Add(outputs.first(batch.size()), batch.labels, batch.weights);
}

absl::StatusOr<Meter> ProgressTracker::SumOverTrainers(const std::string& label) {
  // Only the caller's thread changes the meter, so it may read it without the lock.
  PS_ASSIGN_OR_RETURN(std::vector<double> sums, membership_.Sum(label, meter_.sums()));
  return Meter(plan_.loss, std::move(sums));
}

absl::StatusOr<Meter> ProgressTracker::EndEpoch() {
  PS_ASSIGN_OR_RETURN(Meter all, SumOverTrainers(absl::StrCat("finish epoch ", epochs_done_ + 1)));
  const std::lock_guard lock(mutex_);
  plan_.samples_per_epoch = all.samples();
  Show(all, /*ends_epoch=*/true);
  ++epochs_done_;
  const std::lock_guard meter_lock(meter_mutex_);
  meter_ = Meter(plan_.loss, Meter::kCoarse);
  return all;
}

std::vector<double> ProgressTracker::CopySums() {
  const std::lock_guard lock(meter_mutex_);
  return meter_.sums();
}

void ProgressTracker::Report(const std::stop_token& stop) {
  // The coordinator adds up all trainers for each report, so many trainers report less often.
  const Seconds interval(std::max(0.2, membership_.role().trainer_count / 50.0));
  std::unique_lock lock(mutex_);
  while (!wake_.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); })) {
    const uint32_t epoch = epochs_done_;
    const std::vector<double> own = CopySums();
    lock.unlock();
    absl::StatusOr<std::vector<double>> sums = membership_.Report(epoch, own);
    lock.lock();
    if (!sums.ok()) return;  // The training loop meets the same failure.
    if (epoch == epochs_done_ && epoch < plan_.epochs) {
      Show(Meter(plan_.loss, *std::move(sums)), /*ends_epoch=*/false);
    }
  }
}

void ProgressTracker::Show(const Meter& all, bool ends_epoch) const {
  if (!view_) return;
  const double done = static_cast<double>(epochs_done_) * plan_.samples_per_epoch + all.samples();
  const double total = static_cast<double>(plan_.epochs) * plan_.samples_per_epoch;
  const double rate = done / std::max(elapsed().count(), 1e-6);
  view_({.epoch = epochs_done_ + 1,
         .epochs = plan_.epochs,
         .fraction = total > 0 ? std::optional(done / total) : std::nullopt,
         .samples_per_second = rate,
         .loss = all.MeanLoss(),
         .auc = all.Auc(),
         .time_left =
             rate > 0 && total > 0 ? std::optional(Seconds((total - done) / rate)) : std::nullopt,
         .ends_epoch = ends_epoch,
         .elapsed = elapsed(),
         .meter = all});
}

}  // namespace parashard
