#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "common/io/file_system.h"

namespace parashard {

// A file of lines in object storage, which has no append. Each Sync puts the whole object, so the
// log is rotated: once `stem`.jsonl is long, its older half moves to `stem`-000001.jsonl, and so
// on.
//
// The log begins with `lines`. Unless it `continues` an earlier one, that one's older files are
// removed. `files` must outlive it.
absl::StatusOr<std::unique_ptr<WritableFile>> OpenObjectLog(FileSystem& files,
                                                            const std::string& folder,
                                                            const std::string& stem,
                                                            std::string lines, bool continues);

}  // namespace parashard
