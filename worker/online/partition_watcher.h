#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/concurrency/interrupt.h"
#include "common/io/url.h"
#include "common/telemetry/logger.h"
#include "dataset/input/files.h"
#include "worker/config/job_config.h"

namespace parashard {

// The files of a partition, or the reason to skip it.
struct PartitionFiles {
  // The encoding in which trainer 0 sends this to the others. `folder` holds the receiver's job
  // file.
  std::string ToText() const;
  static PartitionFiles FromText(std::string_view text, const std::string& folder);

  std::string skipped_because;    // Empty if it is to be trained on.
  std::string unmatched_pattern;  // A message, if a pattern of data.train matches no file.
  std::vector<DataFile> files;
};

// Polls for the done-files of an online job's partitions, and lists their data files. It needs no
// other trainer. Not thread-safe.
class PartitionWatcher {
 public:
  PartitionWatcher(const JobConfig& job, const Cancellation& cancellation)
      : job_(job), online_(*job.online), cancellation_(cancellation) {}

  // Returns nullopt while the partition's done-file is missing.
  absl::StatusOr<std::optional<PartitionFiles>> Find(Partition partition);

  // Waits for the done-file. If the partition is late, online.if_late says whether to keep waiting,
  // skip it or fail. An error from `interrupt` ends the wait.
  absl::StatusOr<PartitionFiles> Await(Partition partition, const Clock& clock, const Logger& log,
                                       const Interrupt& interrupt);

 private:
  struct DoneFile {
    std::string path;
    Seconds age{0};  // As far as it is known.
  };

  // A later partition that is done. From `late_at` on, the partitions before it are late.
  struct LaterPartition {
    Partition partition;
    std::string done_file;
    Seconds late_at;
  };

  absl::StatusOr<std::optional<DoneFile>> FindDoneFile(Partition partition);
  absl::Status FindLaterPartition(Partition partition, const Clock& clock);

  const JobConfig& job_;
  const OnlineSettings& online_;
  const Cancellation& cancellation_;
  const bool is_remote_ = IsUrl(online_.done_file);
  absl::Status last_download_;
  std::optional<LaterPartition> later_;
};

}  // namespace parashard
