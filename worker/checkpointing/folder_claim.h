#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "communicator/client/table_client.h"

namespace parashard {

// Fails if `folder` already holds a checkpoint.
absl::Status CheckHoldsNoModel(FileSystem& files, const std::string& folder);

// One job's hold on its checkpoint folder: a locked file, which it keeps rewriting to show that it
// is not frozen. Upon release, a folder that the claim made and that is still empty is removed.
// Thread-safe.
class FolderClaim {
 public:
  // What errors call the folder, and what they advise if it is taken.
  struct Wording {
    std::string_view name;
    std::string_view advice;
  };
  static constexpr Wording kOfJob{"checkpoint.dir",
                                  "Name another folder with --set checkpoint.dir=FOLDER."};

  // Fails unless the folder is free of other jobs, and this process and all servers share it and
  // may write in it. With `may_take_over`, a holder that is frozen for the peer time-out loses it.
  static absl::StatusOr<std::unique_ptr<FolderClaim>> Take(
      const Runtime& runtime, TableClient& client, const std::string& folder, bool may_take_over,
      const Cancellation& cancellation, Wording wording = kOfJob);
  ~FolderClaim();

  static std::string LockPath(const std::string& folder) { return folder + "/.lock"; }

  // Fails if another job has taken the folder over.
  absl::Status CheckHeld();

 private:
  FolderClaim(const Runtime& runtime, std::string folder);

  absl::Status Lock(bool may_take_over, const Cancellation& cancellation, Wording wording);
  absl::StatusOr<bool> IsHolderFrozen(const Cancellation& cancellation) const;
  absl::Status CheckShared(TableClient& client) const;
  // Rewrites the file, unless it has become another job's.
  absl::Status Renew();

  const Runtime& runtime_;
  const std::string folder_;
  const std::string lock_path_;
  const std::string token_;
  bool is_new_ = false;
  std::unique_ptr<FileLock> lock_;

  std::mutex mutex_;
  uint64_t renewals_ = 0;
  std::jthread renewer_;
};

}  // namespace parashard
