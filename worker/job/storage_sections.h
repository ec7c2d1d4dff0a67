#pragma once

#include <string>

#include "common/storage_settings.h"
#include "worker/job/checkpoint_settings.h"
#include "worker/job/section.h"

// Paths are relative to `folder`, and come out absolute.
namespace parashard {

CheckpointSettings ReadCheckpoint(Section section, const std::string& folder);

StorageSettings ReadServer(Section section, const std::string& folder);

}  // namespace parashard
