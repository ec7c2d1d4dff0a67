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

// Likewise, the output of `command` for `path`. That is its $1, or else its last argument.
absl::StatusOr<std::unique_ptr<Source>> Download(const std::string& command,
                                                 const std::string& folder, const std::string& path,
                                                 const Cancellation& cancellation);

}  // namespace parashard
