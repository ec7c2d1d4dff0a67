#pragma once

#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "worker/data/job_data.h"
#include "worker/online/arrivals.h"

namespace parashard {

// Opens an online job's partitions for all its trainers, which make the same calls. Trainer 0 looks
// for the files, and decides for all.
class PartitionFeed {
 public:
  struct Opened {
    Arrival arrival;
    std::unique_ptr<JobData> data;  // Null if it is skipped, or lacks files that it must have.
  };

  // Partitions are read with `card`. While there is none, the next to be read makes it.
  PartitionFeed(TrainerContext& team, std::optional<ModelCard>& card) : team_(team), card_(card) {}

  // Waits until it is done, or online.if_late says otherwise. If it has to wait, trainer 0 first
  // calls `before_waiting`.
  absl::StatusOr<Opened> Await(Partition partition, absl::FunctionRef<void()> before_waiting);
  // Gives nothing if it is not done.
  absl::StatusOr<std::optional<Opened>> Look(Partition partition);

  // Starts to read the partition of the next Await, if it is done.
  absl::Status Preload(Partition partition);
  // For when the card that it is read with has been dropped.
  void CancelPreload() { preloaded_.reset(); }

 private:
  std::optional<Arrival> LookQuietly(Partition partition);
  bool MayGoOn(const Arrival& arrival) const;
  absl::StatusOr<std::optional<Opened>> Open(Partition partition,
                                             const std::optional<Arrival>& found);

  TrainerContext& team_;
  std::optional<ModelCard>& card_;
  const OnlineSettings& online_ = *team_.job.online;
  Arrivals arrivals_{team_.job, team_.cancellation};
  std::optional<Opened> preloaded_;
};

}  // namespace parashard
