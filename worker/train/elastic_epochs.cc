#include "worker/train/elastic_epochs.h"

#include <algorithm>
#include <cmath>
#include <csignal>
#include <utility>

#include "common/os/signals.h"
#include "model/metrics/meter.h"
#include "worker/checkpointing/position.h"
#include "worker/context/gather.h"

namespace parashard {

// After a loss, some partitions may have an epoch's first step while others do not.
bool ElasticEpochs::HasBegunEpoch(const Position& position) const {
  return IsWithinEpoch(position) || (taken_over_ && !taken_over_->is_at_rest);
}

JobData::Layout ElasticEpochs::ChooseLayout(const std::optional<Position>& start) const {
  const bool has_begun = start && HasBegunEpoch(*start);
  if (!context_.is_resizable) return {.window_bytes = has_begun ? start->window_bytes : 0};
  if (!has_begun) return {.share_count = context_.role().trainer_count};
  return {start->window_bytes, start->trainer_count, taken_over_ ? taken_over_->max_shares : 0};
}

bool ElasticEpochs::CheckSameOrder(const Position& position, const DataTotals& read) {
  if (!HasBegunEpoch(position) || position.digested_windows != read.windows ||
      position.order_digest == read.order_digest) {
    return true;
  }
  if (context_.is_trainer_0()) {
    context_.runtime.log(
        absl::StrCat("the data gives its samples in another order than before, so ",
                     taken_over_ ? "the job goes back to its last checkpoint"
                                 : "the rest of this epoch will repeat some and leave out others"));
  }
  if (taken_over_) DropPoint();
  return !taken_over_;
}

void ElasticEpochs::RestoreMeter(const JobData& data, const DataWindow& window,
                                 Position& position) const {
  if (!taken_over_) return;
  // The scores of a trainer that is gone are lost with it.
  Meter meter(context_.job.model.loss, context_.takeover.meter);
  meter.Extrapolate(data.SamplesBefore(window, position.steps, Format1BatchSize(position)));
  position.meter = meter.sums();
}

void ElasticEpochs::BeginWindow(const Position& position, const ModelCard& card,
                                uint64_t tables_epoch, const JobData& data,
                                const DataWindow& window) {
  if (context_.is_resizable)
    point_ = {position, card, tables_epoch, data.CountSharesThatFit(window)};
}

void ElasticEpochs::Reach(const Position& position) {
  if (point_) point_->position = position;
}

void ElasticEpochs::Stop(const absl::Status& trained, std::vector<double> meter) {
  context_.handover.meter = std::move(meter);
  // Unless the work was cancelled, all trainers have stopped at one step.
  if (point_ && context_.cancellation.status().ok() &&
      (trained.ok() || IsRegrouping(trained) || IsStoppedBy(trained, SIGTERM))) {
    point_->is_at_rest = true;
  }
}

Safepoints::Regroups ElasticEpochs::ChooseRegroups(const JobData& data, Seconds read_time) const {
  if (!context_.is_resizable) return {};
  // The shares of a pipe command cannot be sliced.
  if (context_.job.read.has_pipe()) return {context_.role().trainer_count < data.share_count()};
  // Regrouping costs reading the epoch up to here again, so stragglers must first cost more. The
  // wait doubles each time, in case it does not help.
  constexpr Seconds kLeastPatience(3);
  return {true, std::max(kLeastPatience, 2 * read_time) *
                    std::exp2(std::min(context_.handover.rebalances, 6U))};
}

absl::StatusOr<bool> ElasticEpochs::RegroupsBetweenEpochs(const JobData& data) {
  if (data.share_count() != context_.role().trainer_count) return true;
  // With a pipe command, an epoch that has begun has no share for a further trainer.
  if (!context_.is_resizable || !context_.job.read.has_pipe()) return false;
  return AgreeOnNewcomers(context_.membership);
}

}  // namespace parashard
