#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "communicator/client/table_client.h"

namespace parashard {

// Fails if `folder` already holds a checkpoint.
absl::Status CheckHoldsNoModel(FileSystem& files, const std::string& folder);

// A job's exclusive lock on its checkpoint folder. It is a file lock with a heartbeat: a thread
// keeps rewriting the file, so that a resuming job can tell a frozen holder from a live one and
// take the folder over.
//
// The destructor releases the lock, and removes the folder if Take created it and it is still
// empty. Thread-safe.
class FolderLock {
 public:
  // What error messages call the folder, and what they advise if another job holds it.
  struct Wording {
    std::string_view name;
    std::string_view advice;
  };
  static constexpr Wording kOfJob{"checkpoint.dir",
                                  "Name another folder with --set checkpoint.dir=FOLDER."};

  // A generation of the trainers of one run. It takes the lock from an earlier one at once.
  struct Holder {
    uint64_t run;
    uint64_t generation;
  };

  // Fails if another job holds the folder, or unless this process and all servers see the same
  // folder and can write to it. With `may_take_over`, a holder that shows no heartbeat for the peer
  // time-out loses the lock. In object storage it always does.
  static absl::StatusOr<std::unique_ptr<FolderLock>> Take(
      const Runtime& runtime, TableClient& client, const std::string& folder, bool may_take_over,
      const Cancellation& cancellation, Wording wording = kOfJob, Holder holder = {});
  ~FolderLock();

  static std::string LockPath(const std::string& folder) { return folder + "/.lock"; }
  // The error for a command that finds that file locked.
  static absl::Status HeldByJob(const std::string& folder, std::string_view advice);

  // Fails if another job has taken the folder over.
  absl::Status CheckHeld();

 private:
  FolderLock(const Runtime& runtime, std::string folder, Holder holder);

  absl::Status Lock(bool may_take_over, const Cancellation& cancellation, Wording wording);
  bool IsHolderSuperseded() const;
  absl::StatusOr<bool> IsHolderFrozen(const Cancellation& cancellation) const;
  absl::Status CheckShared(TableClient& client) const;

  const Runtime& runtime_;
  const std::string folder_;
  const std::string lock_path_;
  const Holder holder_;
  const std::string token_;
  bool is_new_ = false;
  std::unique_ptr<FileLock> lock_;

  std::mutex mutex_;
  uint64_t renewals_ = 0;
  std::jthread renewer_;
};

}  // namespace parashard
