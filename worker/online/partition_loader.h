#pragma once

#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "worker/data/job_data.h"
#include "worker/online/partition_watcher.h"

namespace parashard {

// Opens an online job's partitions for reading, and prefetches the next one. Trainer 0 looks for
// the files and decides for all. The calls that return a status are collective.
class PartitionLoader {
 public:
  struct Opened {
    PartitionFiles arrival;
    std::unique_ptr<JobData> data;  // Null if the partition is skipped, or lacks required files.
  };

  // Partitions are read with `card`. While it is empty, the next partition that is read creates it.
  // If the job has other columns, that partition revises it.
  PartitionLoader(TrainerContext& context, std::optional<ModelCard>& card)
      : context_(context), card_(card) {}

  // Waits as PartitionWatcher::Await does. If it has to wait, trainer 0 first calls
  // `before_waiting`, and all trainers call `while_waiting` together every few seconds.
  absl::StatusOr<Opened> Await(Partition partition, absl::FunctionRef<void()> before_waiting,
                               absl::FunctionRef<absl::Status()> while_waiting);
  // Returns nullopt if the partition has no done-file.
  absl::StatusOr<std::optional<Opened>> Find(Partition partition,
                                             const JobData::Layout& layout = {});

  // Starts to read the partition of the next Await, if it is done.
  absl::Status Preload(Partition partition);
  // Call this if the card that the preloaded partition is read with has been dropped.
  void CancelPreload() { preloaded_.reset(); }

 private:
  std::optional<PartitionFiles> FindIgnoringErrors(Partition partition);
  bool IsUsable(const PartitionFiles& arrival) const;
  absl::StatusOr<std::optional<Opened>> Open(Partition partition,
                                             const std::optional<PartitionFiles>& found,
                                             const JobData::Layout& layout = {});

  TrainerContext& context_;
  std::optional<ModelCard>& card_;
  const OnlineSettings& online_ = *context_.job.online;
  PartitionWatcher watcher_{context_.job, context_.cancellation};
  std::optional<Opened> preloaded_;
};

}  // namespace parashard
