#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/io/file_system.h"
#include "proto/server_folder_generated.h"

// A pinned spill is the RocksDB checkpoint inside a partition's snapshot. See Spill::Pin.
namespace parashard {

using SpillFiles = std::vector<std::unique_ptr<proto::SpillFileT>>;

// Makes the folder and its files survive a power cut.
absl::Status SyncPinned(const std::string& pinned);

absl::StatusOr<SpillFiles> DescribePinned(FileSystem& files, const std::string& pinned);

// Makes the new folder `live` a database of the same contents, and leaves `pinned` as it is. Fails,
// naming the file, if one is not as described.
absl::Status RestorePinned(FileSystem& files, const std::string& pinned,
                           const SpillFiles& described, const std::string& live);

}  // namespace parashard
