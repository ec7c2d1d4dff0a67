#include "worker/context/handover.h"

#include <algorithm>
#include <tuple>

#include "common/flat.h"
#include "model/metrics/meter.h"
#include "worker/context/gather.h"

namespace parashard {
namespace {

// The parts of a handover that have a fixed size.
struct Summary {
  static Summary Of(const Handover& handover) {
    Summary summary{.speed = handover.speed,
                    .rebalances = handover.rebalances,
                    .has_point = handover.point.has_value()};
    if (const auto& point = handover.point) {
      summary.all_steps = point->position.all_steps;
      summary.epochs = point->position.epochs;
      summary.is_validated = point->position.validated_epoch == summary.epochs;
      summary.tables_epoch = point->tables_epoch;
      summary.digested_windows = point->position.digested_windows;
      summary.max_shares = point->max_shares;
      summary.is_at_rest = point->is_at_rest;
    }
    return summary;
  }

  // Trainers pass a pause at slightly different times, so their points may differ.
  auto progress() const {
    return std::tuple(has_point, all_steps, epochs, is_validated, is_at_rest, digested_windows);
  }

  uint64_t all_steps, tables_epoch, digested_windows;
  double speed;
  uint32_t epochs, max_shares, rebalances;
  bool has_point, is_validated, is_at_rest;
};

absl::StatusOr<Handover::Point> SharePoint(Membership& membership, const Handover& own, size_t from,
                                           const Summary& summary) {
  const bool is_sender = membership.role().rank == from;
  PS_ASSIGN_OR_RETURN(
      const auto cards,
      membership.Gather("hand over the model", is_sender ? own.point->card.Encode().view() : ""));
  PS_ASSIGN_OR_RETURN(const auto positions,
                      membership.Gather("hand over the position",
                                        is_sender ? Pack(own.point->position).view() : ""));
  Handover::Point point{.tables_epoch = summary.tables_epoch,
                        .max_shares = summary.max_shares,
                        .is_at_rest = summary.is_at_rest};
  PS_ASSIGN_OR_RETURN(point.card, ModelCard::Decode(Buffer::CopyOf(cards[from])));
  PS_ASSIGN_OR_RETURN(point.position, Unpack<proto::TrainingProgressT>(
                                          Buffer::CopyOf(positions[from]), "the position"));
  return point;
}

// Small differences are noise, and not worth reading a second share for.
std::vector<double> SpeedsOf(const std::vector<Summary>& all) {
  constexpr double kNoise = 1.2;
  std::vector<double> speeds(all.size());
  std::ranges::transform(all, speeds.begin(), &Summary::speed);
  const auto [slowest, fastest] = std::ranges::minmax(speeds);
  if (fastest < kNoise * slowest) std::ranges::fill(speeds, 1);
  return speeds;
}

}  // namespace

uint32_t Handover::min_trainers() const {
  return point ? (point->position.trainer_count + point->max_shares - 1) / point->max_shares : 1;
}

absl::StatusOr<Takeover> PoolHandovers(Membership& membership, const JobConfig& job,
                                       Handover& own) {
  // The job may have gone anywhere while this trainer was out of it.
  if (std::exchange(own.generation, membership.generation()) + 1 != membership.generation())
    own.point.reset();
  if (membership.generation() == 0)
    return Takeover{.speeds = std::vector<double>(membership.role().trainer_count, 1)};

  PS_ASSIGN_OR_RETURN(const auto all, GatherOne(membership, "regroup", Summary::Of(own)));
  Takeover takeover{.speeds = SpeedsOf(all)};
  own.rebalances = std::ranges::max(all, {}, &Summary::rebalances).rebalances;
  const auto furthest = std::ranges::max_element(all, {}, &Summary::progress);
  // Only aggregated steps are numbered, so only then do the servers know where training was.
  if (!furthest->has_point || !(furthest->is_at_rest || job.aggregates)) {
    own.point.reset();
    own.unsaved.reset();
    std::ranges::fill(takeover.speeds, 1);
    return takeover;
  }
  if (!own.point || own.point->position.epochs != furthest->epochs || own.meter.empty())
    own.meter = Meter(job.model.loss, Meter::kCoarse).sums();
  PS_ASSIGN_OR_RETURN(takeover.point,
                      SharePoint(membership, own, furthest - all.begin(), *furthest));
  own.point = takeover.point;
  // Before the next barrier, as any trainer may begin a step after that.
  own.point->is_at_rest = false;
  PS_ASSIGN_OR_RETURN(takeover.meter, membership.Sum("add up their meters", own.meter));
  return takeover;
}

}  // namespace parashard
