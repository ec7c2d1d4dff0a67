#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "proto/online_generated.h"
#include "worker/data/job_data.h"
#include "worker/online/partition_loader.h"

namespace parashard {

// The rolling validation set of the quality gate: a random slice of each recent partition, which
// training has not seen. A slice stays until newer slices have enough samples, and is then released
// for training.
//
// Each trainer holds its own part, and the calls that take a context are collective. Copies share
// the samples. Training on a partition changes a copy, which is dropped if the model is refused.
class Holdout {
 public:
  using Stored = std::vector<std::unique_ptr<proto::HeldOutSliceT>>;

  Stored Encode() const;
  // Reads the slices from their partitions again, on any number of trainers. One that cannot be
  // found as it was is left out, as its samples may not be those that were checked.
  absl::Status Restore(TrainerContext& context, PartitionLoader& loader, const Stored& stored);

  // Begins the slice of a partition that has been read once as `data`, and releases the slices that
  // it replaces.
  void BeginSlice(Partition partition, const JobData& data, Loss loss);
  // Releases all slices but the newest.
  void ReleaseOlder();
  // Moves the new slice's samples out of `window`, and the released samples into it. Call it for
  // each of the partition's windows in turn, before JobData::PlanSteps.
  absl::Status SwapSlices(TrainerContext& context, DataWindow& window);

  // This trainer's scaled samples of each slice, oldest first.
  std::vector<const Dataset*> samples() const;

 private:
  struct Slice {
    // Moves the slice's samples out of the next `blocks` of one share of the partition.
    void TakeFrom(uint32_t share, std::vector<Samples>& blocks, int threads);
    absl::StatusOr<uint64_t> Digest(TrainerContext& context) const;

    proto::HeldOutSliceT stored;
    std::map<uint32_t, uint64_t> seen;  // The number of samples, by share.
    Dataset own;
  };

  // Returns null if the partition no longer has the same samples.
  static absl::StatusOr<std::shared_ptr<Slice>> ReadAgain(TrainerContext& context,
                                                          PartitionLoader& loader,
                                                          const proto::HeldOutSliceT& stored);
  void ReleaseAllBut(size_t count);

  std::vector<std::shared_ptr<Slice>> slices_;
  std::vector<std::shared_ptr<Slice>> released_;  // Until the next SwapSlices.
};

}  // namespace parashard
