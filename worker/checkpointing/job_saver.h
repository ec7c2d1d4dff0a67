#pragma once

#include <atomic>
#include <memory>
#include <thread>

#include "worker/checkpointing/folder_claim.h"
#include "worker/checkpointing/saving.h"
#include "worker/context/trainer_context.h"
#include "worker/report/metrics_log.h"

namespace parashard {

// Writes and prunes a job's checkpoints, on trainer 0. No trainer may push during its calls.
class JobSaver {
 public:
  struct Version {
    Attachments attachments;
    // It is logged, with the version's number, before that is whole: a resume can drop a line, but
    // cannot make one up. With `published` false, the version is withheld.
    MetricsRecord record;
    // Unset, checkpoint.deltas decides.
    std::optional<bool> is_delta;
    // If it is set, the save is no version of the model. It goes to this folder, takes the place of
    // the one that is there, and has no record.
    std::string scratch_folder;
  };

  JobSaver(TrainerContext& team, uint64_t job_id, FolderClaim& claim, MetricsLog& metrics)
      : runtime_(team.runtime),
        job_(team.job),
        job_id_(job_id),
        client_(team.client),
        claim_(claim),
        cancellation_(team.cancellation),
        metrics_(metrics) {}

  // Waits for the save before, and returns once the state is fixed. If the rest then fails, so does
  // the job, unless a server's restart was the cause.
  absl::Status SaveInBackground(Version version);

  // Whether checkpoint.every_seconds calls for a save. Trainers may push during this call.
  bool is_due() const;

  // Gives the version's number once it is whole.
  absl::StatusOr<uint64_t> Save(const Version& version);

  // Waits for a save in the background, and removes a scratch folder or one that holds such.
  absl::Status RemoveScratch(const std::string& folder);

  // checkpoint.every_seconds counts from here. No save may be running.
  void RestartTimer() { ended_ = runtime_.clock.Now(); }

 private:
  absl::StatusOr<std::unique_ptr<PendingSave>> Begin(const Version& version);
  // Follows a commit.
  absl::Status Conclude(const Version& version);
  absl::Status Prune() const;

  const Runtime& runtime_;
  const JobConfig& job_;
  const uint64_t job_id_;
  TableClient& client_;
  FolderClaim& claim_;
  Cancellation& cancellation_;
  MetricsLog& metrics_;
  uint64_t last_number_ = 0;
  // Of the latest save in the background. One that runs has no end.
  std::atomic<Seconds> took_{Seconds(0)};
  std::atomic<Seconds> ended_{runtime_.clock.Now()};
  std::jthread committer_;
};

}  // namespace parashard
