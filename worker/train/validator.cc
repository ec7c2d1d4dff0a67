#include "worker/train/validator.h"

#include <utility>

#include "common/hash.h"
#include "common/text.h"
#include "worker/context/gather.h"
#include "worker/data/data_checks.h"
#include "worker/train/schedule.h"

namespace parashard {

bool Validator::IsDue(const Position& at) const {
  return !IsWithinEpoch(at) && at.validated_epoch != at.epochs &&
         (at.epochs > 0 || !job_.checkpoint.init_from.empty());
}

bool Validator::IsOutOfPatience(const Position& at) const {
  const std::optional<uint32_t> patience = PatienceOf(job_, at);
  return patience && !IsWithinEpoch(at) && !IsDue(at) && at.best_epoch &&
         at.epochs >= *at.best_epoch + *patience;
}

void Validator::LogIfOutOfPatience(const Position& at) const {
  if (!IsOutOfPatience(at) || at.epochs >= EpochsOf(job_, at)) return;
  Log(absl::StrCat("stopping after ", Counted(at.epochs - *at.best_epoch, "epoch"),
                   " with no gain (train.patience)"));
}

void Validator::Log(const std::string& text) const {
  if (context_.is_trainer_0()) context_.runtime.log(text);
}

absl::Status Validator::Score() {
  PS_ASSIGN_OR_RETURN(scores_, model_.Score(*data_));
  if (scores_->meter.samples() == 0) return NoSamples(job_, "data.validation");
  return scores_->error() ? absl::OkStatus() : Invalid("all samples of data.validation weigh 0");
}

absl::Status Validator::Resume(Position& at) {
  // The probe has read the first window. The size stands in for the rest.
  uint64_t digest = data_->totals().order_digest;
  for (const DataFile& file : context_.files.validation) digest += Mix(file.size);
  if (std::exchange(at.validation_digest, digest) != digest && at.best_epoch) {
    Log("scoring the best model again, as the validation data may have changed");
    if (HoldsBest(at)) {
      PS_RETURN_IF_ERROR(Score());
      at.best_loss = loss();
    } else {
      PS_ASSIGN_OR_RETURN(const bool has_loaded, LoadBest(at));
      if (has_loaded) PS_RETURN_IF_ERROR(model_.Load(nullptr));
      scores_.reset();
      at.validated_epoch.reset();
    }
  }
  LogIfOutOfPatience(at);
  return absl::OkStatus();
}

absl::Status Validator::Validate(Position& at) {
  PS_RETURN_IF_ERROR(Score());
  at.validated_epoch = at.epochs;
  at.is_best = !at.best_epoch || loss() < at.best_loss;
  if (at.is_best) {
    at.best_epoch = at.epochs;
    at.best_loss = loss();
  }
  Log(absl::StrCat("validation after epoch ", at.epochs, ": ", scores_->ToString(),
                   at.is_best ? "" : absl::StrCat("; epoch ", *at.best_epoch, " was better")));
  LogIfOutOfPatience(at);
  MetricsRecord record{"validation"};
  record.Set("epoch", at.epochs);
  scores_->AddTo(record);
  scores_->AddReliabilityTo(record);
  record.Set("best_epoch", *at.best_epoch);
  record.Set("total_samples", at.samples);
  PS_RETURN_IF_ERROR(context_.AddTimes(record));
  if (context_.is_trainer_0()) model_.metrics().Add(std::move(record));
  return absl::OkStatus();
}

absl::StatusOr<bool> Validator::LoadBest(Position& at) {
  std::optional<CheckpointReader> version;
  int64_t epoch = -1;
  if (JobSaver* saver = model_.saver()) {
    saver->Finish();
    FileSystem& files = context_.runtime.files;
    PS_ASSIGN_OR_RETURN(const auto best,
                        FindBestVersion(files, job_.checkpoint.dir, at.best_epoch.value_or(0)));
    if (best) {
      PS_ASSIGN_OR_RETURN(version, CheckpointReader::Open(files, best->folder));
      epoch = best->epoch;
    }
  }
  PS_ASSIGN_OR_RETURN(const auto found,
                      GatherOne(context_.membership, "find the best model", epoch));
  if (found[0] != at.best_epoch) {
    Log(job_.checkpoint.dir.empty() ? "cannot go back to the best epoch, as the job saves no model"
                                    : "the best epoch's version is gone");
  }
  at.best_epoch.reset();
  if (found[0] < 0) return false;
  PS_RETURN_IF_ERROR(model_.Load(version ? &*version : nullptr));
  PS_RETURN_IF_ERROR(Score());
  at.best_epoch = found[0];
  at.best_loss = loss();
  return true;
}

absl::Status Validator::RestoreBest(Position& at) {
  if (HoldsBest(at)) return absl::OkStatus();
  PS_ASSIGN_OR_RETURN(const bool has_loaded, LoadBest(at));
  if (!has_loaded) {
    if (!scores_) PS_RETURN_IF_ERROR(Score());
    at.best_epoch = at.epochs;
    at.best_loss = loss();
  }
  at.is_best = true;
  Log(absl::StrCat("keeping the model of epoch ", at.best_epoch.value_or(0)));
  return absl::OkStatus();
}

absl::StatusOr<ValidationResult> Validator::Result(const Position& at) {
  if (!scores_) PS_RETURN_IF_ERROR(Score());
  return ValidationResult{at.best_epoch.value_or(0), *scores_};
}

}  // namespace parashard
