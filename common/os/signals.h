#pragma once

#include <cstring>

#include "absl/strings/cord.h"
#include "common/status.h"

namespace parashard {

inline constexpr char kSignalPayload[] = "parashard/signal";

// The error with which a signal cancels a process's work.
inline absl::Status StoppedBy(int signal) {
  absl::Status status = absl::CancelledError(
      absl::StrCat("stopped by signal ", signal, " (", strsignal(signal), ")"));
  // Clang and GCC mangle Cord's constructor from std::string&& differently, so it does not link.
  status.SetPayload(kSignalPayload, absl::Cord(std::string_view(absl::StrCat(signal))));
  return status;
}

// Whether `status` came from StoppedBy(signal) in this process.
inline bool IsStoppedBy(const absl::Status& status, int signal) {
  const auto payload = status.GetPayload(kSignalPayload);
  return payload && *payload == absl::StrCat(signal);
}

}  // namespace parashard
