#pragma once

#include <optional>
#include <vector>

#include "worker/checkpointing/safepoints.h"
#include "worker/data/job_data.h"

namespace parashard {

// Carries a job's epochs across the generations of its trainers: it says how to go on from the last
// generation's point, and keeps the point for the next. See handover.h.
//
// All trainers make the same calls. In a job that is not resizable, nothing is taken over or kept.
class ElasticEpochs {
 public:
  using Position = proto::TrainingProgressT;

  explicit ElasticEpochs(TrainerContext& context) : context_(context) {}

  // Whether this generation goes on from the last one's point, and not from a checkpoint.
  bool has_taken_over() const { return taken_over_.has_value(); }

  // An epoch that has been begun must go on with the steps that it had.
  JobData::Layout ChooseLayout(const std::optional<Position>& start) const;

  // Call for each window that is read up to `position`, which says which samples have been learnt
  // only if they come in the same order again. Returns false if the trainers must regroup, to go
  // back to the last checkpoint.
  bool CheckSameOrder(const Position& position, const DataTotals& read);

  // Sets the meter of a position that was taken over, and that lies in `window`.
  void RestoreMeter(const JobData& data, const DataWindow& window, Position& position) const;

  // Call when all trainers are about to train on `window`, the latest of `data`.
  void BeginWindow(const Position& position, const ModelCard& card, uint64_t tables_epoch,
                   const JobData& data, const DataWindow& window);
  // Call when all trainers have reached `position`.
  void Reach(const Position& position);
  // Call before the tables are replaced. Trainers that take over then start from the last
  // checkpoint.
  void DropPoint() { point_.reset(); }
  // Call when training has stopped with `trained`. `meter` has this trainer's sums.
  void Stop(const absl::Status& trained, std::vector<double> meter);

  // When to regroup for the sake of balance. `read_time` is that of the epoch so far.
  Safepoints::Regroups ChooseRegroups(const JobData& data, Seconds read_time) const;
  // Whether to regroup between two epochs, where each trainer can get one share again.
  absl::StatusOr<bool> RegroupsBetweenEpochs(const JobData& data);

 private:
  bool HasBegunEpoch(const Position& position) const;

  TrainerContext& context_;
  const std::optional<Handover::Point>& taken_over_ = context_.takeover.point;
  std::optional<Handover::Point>& point_ = context_.handover.point;
};

}  // namespace parashard
