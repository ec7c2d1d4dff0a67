#pragma once

#include <atomic>
#include <memory>
#include <thread>

#include "worker/checkpointing/folder_lock.h"
#include "worker/checkpointing/saving.h"
#include "worker/context/trainer_context.h"
#include "worker/report/metrics_log.h"

namespace parashard {

// Writes a job's checkpoints and prunes old ones. Only trainer 0 has one, and one save runs at a
// time. No trainer may push during a call, unless the method says otherwise.
class JobSaver {
 public:
  struct Version {
    Attachments attachments;
    // Logged with the version's number before the version is committed, because a resume can drop a
    // line but cannot recreate one. If `published` is false, the version is unpublished.
    MetricsRecord record;
    // If it is unset, checkpoint.deltas decides.
    std::optional<bool> is_delta;
    // If it is set, the save is not a version of the model. It replaces the save in this folder,
    // and `record` is not logged.
    std::string in_progress_folder;
    // The epoch that has validated best. Its version is not pruned.
    std::optional<uint32_t> best_epoch;
  };

  JobSaver(TrainerContext& context, uint64_t job_id, FolderLock& lock, MetricsLog& metrics)
      : runtime_(context.runtime),
        job_(context.job),
        job_id_(job_id),
        client_(context.client),
        folder_lock_(lock),
        cancellation_(context.cancellation),
        metrics_(metrics) {}

  // Waits for the previous save, and returns once the servers have taken their copy-on-write
  // snapshots. If writing them fails, the job is cancelled, unless a server's restart was the
  // cause.
  absl::Status SaveInBackground(Version version);

  // Whether checkpoint.every_seconds calls for a save. Trainers may push during this call.
  bool is_due() const;

  // Returns the version's number once the version is committed.
  absl::StatusOr<uint64_t> Save(const Version& version);

  // Waits for a save in the background.
  void Finish() {
    if (committer_.joinable()) committer_.join();
  }

  // Waits for a save in the background, and removes an `in_progress_folder` or its parent.
  absl::Status RemoveInProgress(const std::string& folder);

  // checkpoint.every_seconds counts from here. No save may be running.
  void RestartTimer() { ended_ = runtime_.clock.Now(); }

 private:
  absl::StatusOr<std::unique_ptr<PendingSave>> Begin(const Version& version);
  // Runs after a commit.
  absl::Status Conclude(const Version& version);
  absl::Status Prune(std::optional<uint32_t> best_epoch) const;

  const Runtime& runtime_;
  const JobConfig& job_;
  const uint64_t job_id_;
  TableClient& client_;
  FolderLock& folder_lock_;
  Cancellation& cancellation_;
  MetricsLog& metrics_;
  uint64_t last_number_ = 0;
  // The duration and end of the latest background save. While one runs, its end is the maximum.
  std::atomic<Seconds> took_{Seconds(0)};
  std::atomic<Seconds> ended_{runtime_.clock.Now()};
  std::jthread committer_;
};

}  // namespace parashard
