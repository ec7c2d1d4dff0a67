#pragma once

#include <cstring>

#include "common/status.h"

namespace parashard {

// The reason with which a signal cancels a process's work.
inline absl::Status StoppedBy(int signal) {
  return absl::CancelledError(
      absl::StrCat("stopped by signal ", signal, " (", strsignal(signal), ")"));
}

}  // namespace parashard
