#include "worker/evaluate/scores.h"

#include <utility>

#include "communicator/collective/swap_buffers.h"
#include "model/loss.h"

namespace parashard {

void Scores::AddTo(MetricsRecord& record) const {
  record.Set("samples", meter.samples());
  record.Set("loss", meter.MeanLoss());
  record.Set("auc", meter.Auc());
  record.Set("grouped_auc", grouped_auc);
  record.Set("calibration", calibration);
}

void ScoreAccumulator::Add(const Batch& batch, std::span<const float> outputs) {
  meter_.Add(outputs, batch.labels, batch.weights);
  const size_t slots = (batch.offsets.size() - 1) / batch.size();
  for (size_t i = 0; i < batch.size(); ++i) {
    const float weight = batch.weights[i];
    predicted_ += weight * Score(loss_, outputs[i]);
    observed_ += weight * batch.labels[i];
    if (!group_slot_) continue;
    const uint32_t* ids = &batch.offsets[i * slots + *group_slot_];
    if (ids[0] < ids[1])
      grouped_.push_back(
          {batch.keys[batch.rows[ids[0]]], outputs[i], batch.labels[i] > 0 ? weight : -weight});
  }
}

absl::Status ScoreAccumulator::GatherGroups(Group& trainers, const Interrupt& interrupt) {
  using Sample = GroupedAuc::Sample;
  std::vector<std::vector<Sample>> parts(trainers.ranks().size());
  for (const Sample& sample : std::exchange(grouped_, {}))
    parts[Mix(sample.group) % parts.size()].push_back(sample);
  std::vector<Buffer> sent;
  sent.reserve(parts.size());
  for (std::vector<Sample>& part : parts)
    sent.push_back(Buffer::CopyOf<Sample>(std::exchange(part, {})));
  PS_ASSIGN_OR_RETURN(const std::vector<Buffer> received,
                      SwapBuffers(trainers, std::move(sent), interrupt));
  for (const Buffer& part : received) {
    const std::span<Sample> samples = part.As<Sample>();
    grouped_.insert(grouped_.end(), samples.begin(), samples.end());
  }
  return absl::OkStatus();
}

absl::StatusOr<Scores> ScoreAccumulator::Finish(TrainerContext& context) {
  context.times.Begin(Activity::kWaiting);
  PS_ASSIGN_OR_RETURN(std::vector<double> meter,
                      context.membership.Sum("score their data", meter_.sums()));
  context.times.Begin(Activity::kComputing);
  if (group_slot_ && context.role().trainer_count > 1) {
    PS_ASSIGN_OR_RETURN(World * world, context.Collectives());
    PS_RETURN_IF_ERROR(GatherGroups(world->all(), context.interrupt));
  }
  const GroupedAuc groups = GroupedAuc::Of(grouped_);
  PS_ASSIGN_OR_RETURN(
      const std::vector<double> sums,
      context.membership.Sum("add up their scores", std::array{groups.weighted_sum, groups.weight,
                                                               predicted_, observed_}));
  const auto ratio = [](double over, double under) {
    return under != 0 ? std::optional(over / under) : std::nullopt;
  };
  return Scores{Meter(loss_, std::move(meter)), ratio(sums[0], sums[1]), ratio(sums[2], sums[3])};
}

}  // namespace parashard
