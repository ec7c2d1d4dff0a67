#pragma once

#include <sys/types.h>

#include <string>

#include "common/os/descriptor.h"

namespace parashard {

// The log file that one process's output is appended to.
class ProcessLog {
 public:
  static absl::StatusOr<ProcessLog> Open(const std::string& folder, const std::string& name);

  // The last lines written since it was opened, under a heading. Empty if there are none.
  std::string Tail() const;

  // Copies what is new to standard output: all of it, or else what a slow reader can take without
  // blocking.
  void Echo(bool waits_for_reader);

  int fd() const { return file_.get(); }

 private:
  off_t Size() const;
  std::string Read(off_t first, off_t end) const;

  std::string path_;
  Descriptor file_;
  off_t start_ = 0;
  off_t echoed_ = 0;
};

}  // namespace parashard
