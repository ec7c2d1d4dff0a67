#pragma once

#include <string>

#include "common/file_system.h"
#include "communicator/client/table_client.h"
#include "model/card.h"

namespace parashard {

// Fails if `folder` already holds a checkpoint.
absl::Status CheckHoldsNoModel(FileSystem& files, const std::string& folder);

// Checks that this process and all servers share `folder` and may write in it.
absl::Status CheckSharedFolder(TableClient& client, FileSystem& files, const std::string& folder);

// Saves all tables and `card` as the next version under `folder`. Nothing may change the tables
// meanwhile. After a failure, the folder's whole versions are as they were.
absl::Status SaveModel(TableClient& client, FileSystem& files, const std::string& folder,
                       const ModelCard& card);

}  // namespace parashard
