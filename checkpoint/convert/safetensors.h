#pragma once

#include <map>
#include <string>

#include "checkpoint/reader.h"
#include "common/concurrency/cancellation.h"

namespace parashard {

struct ExportOptions {
  bool with_optimizer_state = false;
  // For the file's header, beside the tables' specifications.
  std::map<std::string, std::string> metadata;
};

// Writes the checkpoint's rows as one safetensors file, in bounded memory. After a failure, `path`
// is as it was. docs/reference/command.md names the tensors.
absl::Status ExportSafetensors(const CheckpointReader& checkpoint, FileSystem& files,
                               const std::string& path, const ExportOptions& options,
                               const Cancellation& cancellation);

}  // namespace parashard
