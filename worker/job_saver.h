#pragma once

#include <memory>
#include <thread>

#include "worker/folder_claim.h"
#include "worker/job/job.h"
#include "worker/saving.h"

namespace parashard {

// Writes and prunes a job's checkpoints, on trainer 0. No trainer may push during its calls.
class JobSaver {
 public:
  JobSaver(const Runtime& runtime, const Job& job, uint64_t job_id, TableClient& client,
           std::unique_ptr<FolderClaim> claim, Cancellation& cancellation)
      : runtime_(runtime),
        job_(job),
        job_id_(job_id),
        client_(client),
        claim_(std::move(claim)),
        cancellation_(cancellation) {}

  // Waits for the save before, and returns once the state is fixed. If the rest then fails, so does
  // the job, unless a server's restart was the cause.
  absl::Status SaveInBackground(Attachments attachments);

  // Returns once the version is whole.
  absl::Status Save(const Attachments& attachments);

 private:
  absl::StatusOr<std::unique_ptr<PendingSave>> Begin();
  // Follows a commit.
  absl::Status Conclude();

  const Runtime& runtime_;
  const Job& job_;
  const uint64_t job_id_;
  TableClient& client_;
  const std::unique_ptr<FolderClaim> claim_;
  Cancellation& cancellation_;
  std::jthread committer_;
};

}  // namespace parashard
