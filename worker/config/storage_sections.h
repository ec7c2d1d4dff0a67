#pragma once

#include <string>

#include "common/storage_settings.h"
#include "worker/config/checkpoint_settings.h"
#include "worker/config/toml/section.h"

// Paths are relative to `folder`, and come out absolute.
namespace parashard {

CheckpointSettings ReadCheckpoint(Section section, const std::string& folder, bool is_online);

StorageSettings ReadServer(Section section, const std::string& folder);

// Absolute, with no links and no slash at its end, so that one folder has one name; or empty.
std::string ReadFolder(Section section, std::string_view key, const std::string& otherwise,
                       const std::string& base);

}  // namespace parashard
