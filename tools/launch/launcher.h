#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "common/cancellation.h"
#include "common/clock.h"
#include "common/logger.h"
#include "common/status.h"

namespace parashard {

struct LocalCluster {
  // Runs `program` once for each server and trainer, with its role in the environment, and waits
  // for all. A process that is killed or frozen leads to a restart, of itself or of all. At any
  // other failure, or upon cancellation, it stops the rest and says why. None of the processes
  // outlives the call, or this process.
  absl::Status Run(const Cancellation& cancellation) const;

  std::vector<std::string> program;
  std::map<std::string, std::string> environment;
  uint32_t server_count = 1;
  uint32_t trainer_count = 1;
  // How long a process may be frozen, or stay after trainer 0 has finished.
  Seconds patience{30};

  // Of single servers and of the whole job, together.
  uint32_t max_restarts = 0;
  // Whether a server carries on where it was when it is started again.
  bool servers_recover = false;
  // What `program` gets in addition when the whole job is started again.
  std::vector<std::string> restart_arguments;
  Logger log;
};

// The processes of a job all learn of its failure. Those of a local cluster hand the message to
// their launcher, which prints it once.
class LauncherLink {
 public:
  // Takes the link out of this process's environment. Call before starting threads.
  static LauncherLink Adopt();

  // Returns false if there is no launcher to take the message.
  bool ReportFailure(std::string_view message) const;

  // From trainer 0, once the result is out: whatever happens now, the job is not run again.
  void ReportSuccess() const { ReportFailure(kSuccess); }
  static constexpr std::string_view kSuccess = "\x06";

  bool exists() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

}  // namespace parashard
