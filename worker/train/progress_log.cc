#include "worker/train/progress_log.h"

#include <utility>

namespace parashard {

void ProgressLog::Add(const Progress& progress) {
  const Seconds interval = progress.elapsed - logged_at_;
  if (!progress.ends_epoch && interval < progress.elapsed / 30) return;
  std::vector<double> sums = progress.meter.sums();
  // A trainer's first report after a resume may be missing from them.
  if (!logged_.empty() && progress.meter.samples() < Meter(loss_, logged_).samples()) return;
  for (size_t i = 0; i < logged_.size(); ++i) sums[i] -= logged_[i];
  const Meter recent(loss_, std::move(sums));
  // The little that is left of an epoch would only add noise.
  const bool is_rest =
      progress.ends_epoch && !logged_.empty() && recent.samples() < last_count_ / 4;
  if (recent.samples() > 0 && !is_rest) {
    MetricsRecord record{"progress"};
    record.Set("epoch", progress.epoch);
    Scores::Estimate(recent).AddTo(record);
    record.Set("total_samples", earlier_samples_ + progress.meter.samples());
    record.Set("samples_per_second", recent.samples() / interval.count());
    model_.AddTableSize(record);
    model_.metrics().Add(std::move(record));
    last_count_ = recent.samples();
  }
  if (recent.samples() > 0) logged_at_ = progress.elapsed;
  logged_ = progress.ends_epoch ? std::vector<double>() : progress.meter.sums();
  if (progress.ends_epoch) earlier_samples_ += progress.meter.samples();
}

}  // namespace parashard
