#pragma once

#include <string>

#include "common/io/file_system.h"
#include "tests/fuzz/script.h"

// Checkpoints and servers' folders as scripts.
namespace parashard {

// A step's tag, modulo kFileSteps.
enum FileStep : uint8_t {
  // A name and the file's bytes.
  kAsItIs,
  // Likewise, but it gets the right checksum, and a manifest those of its parts too.
  kResealed,
  // The frames of the next record of the last log file.
  kLogRecord,
  kFileSteps,
};

// Describes all that `folder` holds, but for a spill. Only with `repairs` can a mutation of the
// script get past the checksums.
Script ScriptOfFolder(FileSystem& files, const std::string& folder, bool repairs);

void WriteFolder(const Script& script, FileSystem& files, const std::string& folder);

}  // namespace parashard
