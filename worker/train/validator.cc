#include "worker/train/validator.h"

#include <utility>

#include "common/text.h"
#include "worker/context/gather.h"
#include "worker/data/data_checks.h"

namespace parashard {

bool Validator::IsDue(const Position& at) {
  return !IsWithinEpoch(at) && at.validated_epoch < at.epochs;
}

bool Validator::IsOutOfPatience(const Position& at) const {
  return job_.patience && !IsWithinEpoch(at) && at.best_epoch > 0 &&
         at.validated_epoch >= at.best_epoch + *job_.patience;
}

void Validator::Log(const std::string& text) const {
  if (context_.is_trainer_0()) context_.runtime.log(text);
}

absl::Status Validator::Score() {
  PS_ASSIGN_OR_RETURN(scores_, model_.Score(*data_));
  if (scores_->meter.samples() == 0) return NoSamples(job_, "data.validation");
  return scores_->error() ? absl::OkStatus() : Invalid("all samples of data.validation weigh 0");
}

absl::Status Validator::Validate(Position& at) {
  PS_RETURN_IF_ERROR(Score());
  const double loss = *scores_->meter.MeanLoss();
  at.validated_epoch = at.epochs;
  at.is_best = at.best_epoch == 0 || loss < at.best_loss;
  if (at.is_best) {
    at.best_epoch = at.epochs;
    at.best_loss = loss;
  }
  Log(absl::StrCat("validation after epoch ", at.epochs, ": ", scores_->ToString(),
                   at.is_best ? "" : absl::StrCat("; epoch ", at.best_epoch, " was better")));
  if (IsOutOfPatience(at) && at.epochs < job_.epochs)
    Log(absl::StrCat("stopping after ", Counted(*job_.patience, "epoch"), " with no gain"));
  MetricsRecord record{"validation"};
  record.Set("epoch", at.epochs);
  scores_->AddTo(record);
  record.Set("best_epoch", at.best_epoch);
  record.Set("total_samples", at.samples);
  PS_RETURN_IF_ERROR(context_.AddTimes(record));
  if (context_.is_trainer_0()) model_.metrics().Add(std::move(record));
  return absl::OkStatus();
}

absl::StatusOr<std::optional<CheckpointReader>> Validator::OpenBest(const Position& at) const {
  JobSaver* saver = model_.saver();
  if (saver == nullptr) return std::nullopt;
  saver->Finish();
  FileSystem& files = context_.runtime.files;
  PS_ASSIGN_OR_RETURN(const auto best, FindBestVersion(files, job_.checkpoint.dir));
  if (!best || best->epoch != at.best_epoch) return std::nullopt;
  return CheckpointReader::Open(files, best->folder);
}

absl::Status Validator::RestoreBest(Position& at) {
  if (HoldsBest(at)) return absl::OkStatus();
  PS_ASSIGN_OR_RETURN(const std::optional<CheckpointReader> best, OpenBest(at));
  PS_ASSIGN_OR_RETURN(const auto found, GatherOne(context_.membership, "find the best model",
                                                  uint64_t{best.has_value()}));
  if (found[0] == 0) {
    Log(absl::StrCat(
        "keeping the last epoch's model, as ",
        job_.checkpoint.dir.empty() ? "the job saves none" : "the best epoch's version is gone"));
    if (!scores_) PS_RETURN_IF_ERROR(Score());
    at.best_epoch = at.epochs;
    at.best_loss = *scores_->meter.MeanLoss();
  } else {
    Log(absl::StrCat("going back to the model of epoch ", at.best_epoch));
    scores_.reset();
    PS_RETURN_IF_ERROR(model_.Load(best ? &*best : nullptr));
  }
  at.is_best = true;
  return absl::OkStatus();
}

absl::StatusOr<ValidationResult> Validator::Result(const Position& at) {
  if (!scores_) PS_RETURN_IF_ERROR(Score());
  return ValidationResult{at.best_epoch, *scores_};
}

}  // namespace parashard
