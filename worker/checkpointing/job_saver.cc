#include "worker/checkpointing/job_saver.h"

#include <utility>

#include "worker/checkpointing/position.h"
#include "worker/checkpointing/schedule.h"
#include "worker/checkpointing/table_owner.h"

namespace parashard {
namespace {

// Being a base does not mark a day's end: a partition's version is a base too if the servers do not
// know the version before it.
bool EndsDay(const proto::ManifestT& version) {
  const std::optional<proto::TrainingProgressT> at = ProgressIn(version);
  return at && at->partitions == 0;
}

}  // namespace

absl::StatusOr<std::unique_ptr<PendingSave>> JobSaver::Begin(const Version& version) {
  Finish();
  PS_RETURN_IF_ERROR(cancellation_.status());
  PS_RETURN_IF_ERROR(folder_lock_.CheckHeld());
  if (!version.in_progress_folder.empty())
    return At(kCannotSave,
              PendingSave::Begin(client_, runtime_.files, version.in_progress_folder, false));
  bool delta = version.is_delta.value_or(false);
  if (job_.checkpoint.deltas > 0) {
    const auto newest = CheckpointReader::OpenLatest(runtime_.files, job_.checkpoint.dir);
    delta = newest.ok() && newest->depth() < job_.checkpoint.deltas;
  }
  PS_ASSIGN_OR_RETURN(auto save, At(kCannotSave, PendingSave::Begin(client_, runtime_.files,
                                                                    job_.checkpoint.dir, delta)));
  // A trainer that was frozen before the snapshot may have got the rows of its successor's steps.
  PS_RETURN_IF_ERROR(folder_lock_.CheckHeld());
  if (version.record.published == false) save->MarkUnpublished();
  // On a file system, a save that is tried again has the same number.
  if (std::exchange(last_number_, save->number()) != save->number()) {
    MetricsRecord record = version.record;
    record.Set("version", save->number());
    metrics_.Add(std::move(record));
  }
  return save;
}

absl::Status JobSaver::Prune(std::optional<uint32_t> best_epoch) const {
  size_t keep = job_.checkpoint.keep;
  if (job_.online) {
    PS_ASSIGN_OR_RETURN(keep, CountSinceBase(runtime_.files, job_.checkpoint.dir, keep, EndsDay));
  }
  std::optional<BestVersion> best;
  if (best_epoch) {
    PS_ASSIGN_OR_RETURN(best, FindBestVersion(runtime_.files, job_.checkpoint.dir, *best_epoch));
  }
  return PruneVersions(runtime_.files, job_.checkpoint.dir, keep, best ? best->number : 0);
}

absl::Status JobSaver::Conclude(const Version& version) {
  PS_RETURN_IF_ERROR(folder_lock_.CheckHeld());
  if (!version.in_progress_folder.empty())
    return PruneVersions(runtime_.files, version.in_progress_folder, 1);
  PS_RETURN_IF_ERROR((TableOwner{job_id_, /*has_saved=*/true, job_.checkpoint.dir}.Store(client_)));
  const absl::Status pruned =
      version.is_delta == true ? absl::OkStatus() : Prune(version.best_epoch);
  if (!pruned.ok()) runtime_.log(At("cannot remove old checkpoints", pruned).message());
  return absl::OkStatus();
}

absl::Status JobSaver::SaveInBackground(Version version) {
  const Seconds began = runtime_.clock.Now();
  PS_ASSIGN_OR_RETURN(auto save, Begin(version));
  ended_ = Seconds::max();
  committer_ =
      std::jthread([this, began, save = std::move(save), version = std::move(version)]() mutable {
        const absl::Status status = At(kCannotSave, save->Commit(version.attachments).status());
        if (save->was_interrupted()) {
          runtime_.log(absl::StrCat(status.message(), ". The next save will make up for it."));
        } else {
          cancellation_.Check(status.ok() ? Conclude(version) : status);
        }
        save.reset();
        took_ = runtime_.clock.Now() - began;
        ended_ = runtime_.clock.Now();
      });
  return absl::OkStatus();
}

bool JobSaver::is_due() const {
  const Seconds ended = ended_;
  return IsSaveDue(Seconds(job_.checkpoint.every_seconds), runtime_.clock.Now() - ended, took_);
}

absl::Status JobSaver::RemoveInProgress(const std::string& folder) {
  Finish();
  PS_RETURN_IF_ERROR(folder_lock_.CheckHeld());
  return runtime_.files.Remove(folder);
}

absl::StatusOr<uint64_t> JobSaver::Save(const Version& version) {
  PS_RETURN_IF_ERROR(
      SaveDespiteRestarts([&] { return Begin(version); }, version.attachments, runtime_.log)
          .status());
  PS_RETURN_IF_ERROR(Conclude(version));
  return last_number_;
}

}  // namespace parashard
