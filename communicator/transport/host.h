#pragma once

#include <memory>
#include <string>

#include "common/io/s3/local_or_s3_file_system.h"
#include "common/os/environment.h"
#include "communicator/transport/runtime.h"

namespace parashard {

inline constexpr char kMetricsVariable[] = "PARASHARD_METRICS";

// For a process that leaves the metrics' address to others, such as a launcher to its children.
inline std::string VariableExceptMetrics(const std::string& name) {
  return name == kMetricsVariable ? "" : ProcessVariable(name);
}

// The real network, clock and files of a process. It must outlive whatever gets its runtime.
class Host {
 public:
  // Takes the secret, the security mode and the time-outs from the PARASHARD_ variables.
  // With PARASHARD_METRICS, all hosts of a process share their metrics and an endpoint for them.
  // Without a `log`, lines go to standard error.
  static absl::StatusOr<std::unique_ptr<Host>> Start(Logger log = nullptr,
                                                     const Variables& variables = ProcessVariable);

  const Runtime& runtime() const { return runtime_; }

 private:
  struct SharedMetrics;

  static absl::StatusOr<std::shared_ptr<SharedMetrics>> StartMetrics(const Variables& variables,
                                                                     const Logger& log);
  Host(std::unique_ptr<Network> network, const Timeouts& timeouts, Logger log,
       std::shared_ptr<SharedMetrics> metrics);

  const std::shared_ptr<SharedMetrics> metrics_;
  const std::unique_ptr<Network> network_;
  SteadyClock clock_;
  LocalOrS3FileSystem files_;
  const Runtime runtime_;
};

}  // namespace parashard
