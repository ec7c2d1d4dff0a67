#include "worker/train/trial.h"

#include <algorithm>
#include <vector>

#include "common/text.h"
#include "worker/train/schedule.h"

namespace parashard {
namespace {

// The held-out losses after each epoch so far.
struct LossCurve {
  uint32_t epochs() const { return losses.size(); }
  uint32_t best_epoch() const { return std::ranges::min_element(losses) - losses.begin() + 1; }
  uint32_t epochs_since_best() const { return epochs() - best_epoch(); }
  bool IsWorseBy(double share) const {
    return losses.back() > (1 + share) * losses[best_epoch() - 1];
  }

  std::vector<double> losses;
};

constexpr double kClearlyWorse = 0.02;

bool HasSeenEnough(const LossCurve& curve, bool fits_epochs, uint64_t samples) {
  // A smaller epoch has fewer steps and more noise, and costs less.
  if (fits_epochs)
    return curve.epochs_since_best() >= std::clamp<uint64_t>(150'000 / samples, 2, 8);
  constexpr uint32_t kMostEpochs = 100;
  return curve.epochs_since_best() >= (curve.IsWorseBy(kClearlyWorse) ? 5 : 10) ||
         curve.epochs() == kMostEpochs;
}

absl::Status TrainEpoch(TrainerContext& context, JobModel& model, JobData& data,
                        proto::TrainingProgressT& at) {
  const auto ignore = [](const Batch&, std::span<const float>) {};
  for (bool is_last = false; !is_last;) {
    PS_ASSIGN_OR_RETURN(const std::shared_ptr<DataWindow> window, data.Next());
    PS_ASSIGN_OR_RETURN(const BatchPlan plan, data.PlanSteps(window, at.epochs));
    PS_RETURN_IF_ERROR(model.Train(plan, std::nullopt, at, ignore, /*is_trial=*/true).status());
    PS_RETURN_IF_ERROR(context.membership.Barrier("finish a window of the trial"));
    at.all_steps += plan.steps();
    is_last = window->is_last;
  }
  ++at.epochs;
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<uint32_t> RunTrial(TrainerContext& context, JobModel& model, const JobData& data,
                                  uint64_t samples, proto::TrainingProgressT at) {
  const uint32_t asked = EpochsOf(context.job, at);
  const auto log = [&](const std::string& text) {
    if (context.is_trainer_0()) context.runtime.log(text);
  };
  log("trying the model on held-out samples, to see when it overfits");
  const std::unique_ptr<JobData> rest = data.Copy();
  PS_ASSIGN_OR_RETURN(const auto held_out, rest->SplitOff(samples < 10'000 ? 0.2 : 0.1));
  const Clock& clock = context.runtime.clock;
  Seconds logged_at = clock.Now();
  LossCurve curve;
  do {
    PS_RETURN_IF_ERROR(TrainEpoch(context, model, *rest, at));
    PS_ASSIGN_OR_RETURN(const Scores scores, model.Score(*held_out));
    curve.losses.push_back(scores.total_loss());
    if (constexpr Seconds kBetweenLines(5); clock.Now() - logged_at >= kBetweenLines) {
      log(absl::StrCat("trial after epoch ", at.epochs, ": ", scores.ToString()));
      logged_at = clock.Now();
    }
  } while (at.epochs < asked && !HasSeenEnough(curve, at.fits_epochs, samples));
  PS_RETURN_IF_ERROR(model.Load(nullptr));

  if (at.fits_epochs && curve.losses[0] <= (1 + kClearlyWorse / 2) * std::ranges::min(curve.losses))
    return 1;
  // A loss that is rising when the trial ends would go on rising.
  if (!at.fits_epochs && !curve.IsWorseBy(at.epochs == asked ? kClearlyWorse : kClearlyWorse / 2))
    return 0;
  log(absl::StrCat(
      "training for ", Counted(curve.best_epoch(), "epoch"), ", as the trial's loss was ",
      FormatMetric(std::ranges::min(curve.losses)), " then and ", FormatMetric(curve.losses.back()),
      " after ", curve.epochs(),
      at.fits_epochs ? "" : absl::StrCat(". For all ", asked, ", set data.validation = 0")));
  return curve.best_epoch();
}

}  // namespace parashard
