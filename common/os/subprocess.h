#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/os/descriptor.h"
#include "common/status.h"

namespace parashard {

struct Command {
  // The first is the program, looked up on PATH.
  std::vector<std::string> arguments;
  // Set on top of this process's variables.
  std::map<std::string, std::string> environment;
  // The child's descriptor, and ours that it copies. Others among 0 to 2 are inherited.
  std::map<int, int> descriptors;
};

// How a process ended.
struct ExitStatus {
  bool ok() const { return code == 0 && signal == 0; }
  // "exited with status 3" or "was killed by signal 9 (Killed)".
  std::string Describe() const;

  int code = 0;
  int signal = 0;
};

// A child and all its descendants, which cannot outlive this object or this process,
// even if this process gets SIGKILL. Not thread-safe.
class Subprocess {
 public:
  static absl::StatusOr<std::unique_ptr<Subprocess>> Start(const Command& command);

  // Kills whatever still runs.
  ~Subprocess();

  // How the child ended, or nothing while it runs.
  std::optional<ExitStatus> Poll();

  // Whether a signal has stopped it, and none has continued it since.
  bool IsStopped() const;

  // Signals the child alone, if it still runs.
  void Signal(int signal);

  pid_t pid() const { return child_; }

 private:
  Subprocess() = default;

  // Leads the child's process group, and kills the group when `lifeline_` closes.
  pid_t guard_ = 0;
  Descriptor lifeline_;
  pid_t child_ = 0;
  bool is_reaped_ = false;
  std::optional<ExitStatus> exit_;
};

}  // namespace parashard
