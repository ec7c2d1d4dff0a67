#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "proto/online_generated.h"
#include "worker/data/job_data.h"
#include "worker/online/partition_feed.h"

namespace parashard {

// The samples that versions are judged on: a random slice of each recent partition, which training
// has not seen. A slice stays until newer ones are enough to judge by, and is then trained on.
//
// Each trainer holds its own part, and all make the same calls. A copy shares the samples, so a
// pass works on one, which is dropped if the pass is refused.
class Holdout {
 public:
  using Stored = std::vector<std::unique_ptr<proto::HeldOutSliceT>>;

  Stored Encode() const;
  // Reads the slices from their partitions again. One that cannot be found as it was is left out,
  // as its samples may not be those that were checked.
  absl::Status Restore(TrainerContext& team, PartitionFeed& feed, const Stored& stored);

  // Begins the slice of a partition that has `tally` in all, and releases those that it replaces.
  void BeginSlice(Partition partition, const JobData::Tally& tally, Loss loss);
  // Releases all slices but the newest.
  void ReleaseOlder();
  // Takes each of the partition's portions in turn, before it is arranged for training. Moves the
  // new slice's samples out of it, and the released ones in.
  absl::Status Exchange(TrainerContext& team, Portion& portion);

  // This trainer's scaled samples of each slice, oldest first.
  std::vector<const Dataset*> samples() const;

 private:
  struct Slice {
    // Moves the slice's samples out of this trainer's next `blocks` of the partition.
    void TakeFrom(const TrainerContext& team, std::vector<Samples>& blocks);
    absl::StatusOr<uint64_t> Digest(TrainerContext& team) const;

    proto::HeldOutSliceT stored;
    uint64_t seen = 0;  // Of this trainer's samples of the partition.
    Dataset own;
  };

  // Gives null if the partition no longer has it.
  static absl::StatusOr<std::shared_ptr<Slice>> ReadAgain(TrainerContext& team, PartitionFeed& feed,
                                                          const proto::HeldOutSliceT& stored);
  void ReleaseAllBut(size_t count);

  std::vector<std::shared_ptr<Slice>> slices_;
  std::vector<std::shared_ptr<Slice>> released_;  // Until the next Exchange.
};

}  // namespace parashard
