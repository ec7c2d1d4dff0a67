#pragma once

#include <memory>
#include <string>

#include "common/io/source.h"

namespace parashard {

// The output of `command`, run in `folder` by bash with pipefail, with `input` on its standard
// input. The stream ends cleanly only if the command succeeds; otherwise the error holds its
// status and the end of its standard error. Destroying the source kills the command.
absl::StatusOr<std::unique_ptr<Source>> PipeThrough(const std::string& command,
                                                    const std::string& folder,
                                                    std::unique_ptr<Source> input,
                                                    const Cancellation& cancellation);

// As PipeThrough, but the command gets `path` in place of input: as $1, or as its last argument.
absl::StatusOr<std::unique_ptr<Source>> Download(const std::string& command,
                                                 const std::string& folder, const std::string& path,
                                                 const Cancellation& cancellation);

}  // namespace parashard
