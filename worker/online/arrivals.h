#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/telemetry/logger.h"
#include "dataset/input/files.h"
#include "worker/config/job_config.h"

namespace parashard {

// What has become of a partition.
struct Arrival {
  // For the other trainers, whose job file is in `folder`.
  std::string ToText() const;
  static Arrival FromText(std::string_view text, const std::string& folder);

  std::string skipped_because;  // Empty if it is to be trained on.
  std::string lack;             // Says which pattern matches nothing, if one does.
  std::vector<DataFile> files;
};

// Watches for the partitions of an online job.
class Arrivals {
 public:
  Arrivals(const JobConfig& job, const Cancellation& cancellation)
      : job_(job), online_(*job.online), cancellation_(cancellation) {}

  // Nothing while its done-file is missing.
  absl::StatusOr<std::optional<Arrival>> Look(Partition partition);

  // Until it is done, or online.if_late says otherwise.
  absl::StatusOr<Arrival> Await(Partition partition, const Clock& clock, const Logger& log);

 private:
  struct DoneFile {
    std::string path;
    Seconds age{0};  // As far as it is known.
  };

  // A partition that is done, and makes all before it late.
  struct Overtaker {
    Partition partition;
    std::string done_file;
    Seconds late_at;
  };

  absl::StatusOr<std::optional<DoneFile>> FindDoneFile(Partition partition);
  absl::Status FindOvertaker(Partition partition, const Clock& clock);

  const JobConfig& job_;
  const OnlineSettings& online_;
  const Cancellation& cancellation_;
  const bool is_remote_ = IsRemote(online_.done_file);
  absl::Status last_download_;
  std::optional<Overtaker> overtaker_;
};

}  // namespace parashard
