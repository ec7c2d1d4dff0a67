#include "worker/job_saver.h"

#include <utility>

#include "worker/owner.h"

namespace parashard {

absl::StatusOr<std::unique_ptr<PendingSave>> JobSaver::Begin() {
  if (committer_.joinable()) committer_.join();
  PS_RETURN_IF_ERROR(cancellation_.status());
  PS_RETURN_IF_ERROR(claim_->CheckHeld());
  bool delta = false;
  if (job_.checkpoint.deltas > 0) {
    const auto newest = CheckpointReader::Open(runtime_.files, job_.checkpoint.dir);
    delta = newest.ok() && newest->depth() < job_.checkpoint.deltas;
  }
  return At(kCannotSave, PendingSave::Begin(client_, runtime_.files, job_.checkpoint.dir, delta));
}

absl::Status JobSaver::Conclude() {
  PS_RETURN_IF_ERROR(claim_->CheckHeld());
  PS_RETURN_IF_ERROR((Owner{job_id_, /*has_saved=*/true, job_.checkpoint.dir}.Tell(client_)));
  const absl::Status pruned =
      PruneVersions(runtime_.files, job_.checkpoint.dir, job_.checkpoint.keep);
  if (!pruned.ok()) runtime_.log(At("cannot remove old checkpoints", pruned).message());
  return absl::OkStatus();
}

absl::Status JobSaver::SaveInBackground(Attachments attachments) {
  PS_ASSIGN_OR_RETURN(auto save, Begin());
  committer_ =
      std::jthread([this, save = std::move(save), attachments = std::move(attachments)]() mutable {
        const absl::Status status = At(kCannotSave, save->Commit(attachments).status());
        if (save->was_interrupted()) {
          runtime_.log(absl::StrCat(status.message(), ". The next save will make up for it."));
        } else {
          cancellation_.Check(status.ok() ? Conclude() : status);
        }
        save.reset();
      });
  return absl::OkStatus();
}

absl::Status JobSaver::Save(const Attachments& attachments) {
  PS_RETURN_IF_ERROR(
      SaveDespiteRestarts([this] { return Begin(); }, attachments, runtime_.log).status());
  return Conclude();
}

}  // namespace parashard
