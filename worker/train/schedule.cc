#include "worker/train/schedule.h"

#include <algorithm>

namespace parashard {

absl::StatusOr<uint64_t> PlanSchedule(const TrainerContext& context, const ModelCard& card,
                                      const JobData& data, proto::TrainingProgressT& at) {
  const JobConfig& job = context.job;
  // Ids alone are mostly learnt in one epoch. Functions of numbers take more steps than that.
  const bool may_fit = job.is_untuned() && !card.schema.dense.empty() && data.is_whole();
  const bool needs_guard = job.epochs > 1U && !job.has_validation() &&
                           (data.is_whole() || context.files.can_be_read_again());
  if (job.validation_share == 0.0 || (!may_fit && !needs_guard)) return 0;
  PS_ASSIGN_OR_RETURN(const uint64_t samples, data.CountIfSmall());
  if (samples <= kMostSmallSamples) {
    // Fewer samples are only a test of the job file, and could not tell one epoch from another.
    constexpr uint64_t kFewest = 200;
    at.fits_epochs = may_fit && samples >= kFewest;
    return samples >= kFewest && !job.has_validation() ? samples : 0;
  }
  // With no checkpoints, there is no epoch to go back to.
  constexpr double kEnoughToValidate = 10'000;
  if (needs_guard && !job.checkpoint.dir.empty()) at.validation_share = kEnoughToValidate / samples;
  return 0;
}

uint32_t EpochsOf(const JobConfig& job, const proto::TrainingProgressT& at) {
  constexpr uint32_t kMostFitted = 50;
  if (at.fits_epochs) return job.epochs.value_or(at.epoch_limit > 0 ? at.epoch_limit : kMostFitted);
  const bool is_limited = at.epoch_limit > 0 && !job.validation_share && job.validation.empty();
  return std::min(job.epochs.value_or(1), is_limited ? at.epoch_limit : UINT32_MAX);
}

std::optional<uint32_t> PatienceOf(const JobConfig& job, const proto::TrainingProgressT& at) {
  constexpr uint32_t kFittedPatience = 5;
  return !job.patience && !job.epochs && at.fits_epochs ? kFittedPatience : job.patience;
}

}  // namespace parashard
