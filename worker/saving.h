#pragma once

#include <memory>
#include <string>
#include <utility>

#include "common/file_system.h"
#include "communicator/client/table_client.h"
#include "model/card.h"

namespace parashard {

// Fails if `folder` already holds a checkpoint.
absl::Status CheckHoldsNoModel(FileSystem& files, const std::string& folder);

// One job's hold on its checkpoint folder. Upon release, a folder that the claim made and that is
// still empty is removed.
class FolderClaim {
 public:
  // Fails unless the folder is free of models and of other jobs, and this process and all servers
  // share it and may write in it.
  static absl::StatusOr<std::unique_ptr<FolderClaim>> Take(TableClient& client, FileSystem& files,
                                                           const std::string& folder);
  ~FolderClaim();

 private:
  FolderClaim(FileSystem& files, std::string folder) : files_(files), folder_(std::move(folder)) {}

  FileSystem& files_;
  const std::string folder_;
  bool is_new_ = false;
  std::unique_ptr<FileLock> lock_;
};

// Saves all tables and `card` as the next version under `folder`. Nothing may change the tables
// meanwhile. After a failure, the folder's whole versions are as they were.
absl::Status SaveModel(TableClient& client, FileSystem& files, const std::string& folder,
                       const ModelCard& card);

}  // namespace parashard
