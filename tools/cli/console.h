#pragma once

#include <mutex>
#include <string>
#include <string_view>

#include "common/clock.h"
#include "worker/progress.h"

namespace parashard {

// Standard error. On a terminal, progress is one line that is redrawn; elsewhere it is a plain
// line now and then. Thread-safe.
class Console {
 public:
  Console();

  void Log(std::string_view line);
  void Show(const Progress& progress);

 private:
  void Write(std::string_view text) const;

  const bool is_terminal_;
  const SteadyClock clock_;
  std::mutex mutex_;
  Seconds last_line_ = clock_.Now();
};

}  // namespace parashard
