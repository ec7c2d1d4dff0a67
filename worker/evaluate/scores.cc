#include "worker/evaluate/scores.h"

#include <cmath>
#include <utility>

#include "absl/strings/str_format.h"
#include "common/text.h"
#include "communicator/collective/swap_buffers.h"
#include "model/loss.h"

namespace parashard {
namespace {

std::optional<double> Ratio(double over, double under) {
  return under != 0 ? std::optional(over / under) : std::nullopt;
}

}  // namespace

std::string FormatMetric(std::optional<double> value) {
  return value ? absl::StrFormat("%.4f", *value) : "undefined";
}

void Scores::AddTo(MetricsRecord& record) const {
  record.Set("samples", meter.samples());
  record.Set("loss", meter.MeanLoss());
  record.Set("auc", meter.Auc());
  record.Set("grouped_auc", grouped_auc);
  record.Set("calibration", calibration);
}

std::optional<double> Scores::error() const {
  const std::optional<double> loss = meter.MeanLoss();
  return loss && meter.loss() == Loss::kSquared ? std::sqrt(*loss) : loss;
}

std::string Scores::ToString() const {
  return absl::StrCat(Counted(meter.samples(), "sample"),
                      meter.loss() == Loss::kSquared
                          ? ", RMSE "
                          : absl::StrCat(", AUC ", FormatMetric(meter.Auc()), ", log loss "),
                      FormatMetric(error()));
}

void ScoreAccumulator::AddOne(float output, float label, float weight, std::optional<Key> group) {
  meter_.Add({&output, 1}, {&label, 1}, {&weight, 1});
  predicted_ += weight * Score(loss_, output);
  observed_ += weight * label;
  if (group) grouped_.push_back({*group, output, label > 0 ? weight : -weight});
}

void ScoreAccumulator::Add(const Batch& batch, std::span<const float> outputs) {
  const size_t slots = (batch.offsets.size() - 1) / batch.size();
  for (size_t i = 0; i < batch.size(); ++i) {
    std::optional<Key> group;
    if (group_slot_) {
      const uint32_t* ids = &batch.offsets[i * slots + *group_slot_];
      if (ids[0] < ids[1]) group = batch.keys[batch.rows[ids[0]]];
    }
    AddOne(outputs[i], batch.labels[i], batch.weights[i], group);
  }
}

void ScoreAccumulator::AddRow(const Samples& samples, size_t row, float output) {
  AddOne(output, samples.labels[row], samples.weights[row],
         group_slot_ ? samples.first_id(row, *group_slot_) : std::nullopt);
}

Scores ScoreAccumulator::FinishAlone() {
  const GroupedAuc groups = GroupedAuc::Of(grouped_);
  return {meter_, Ratio(groups.weighted_sum, groups.weight), Ratio(predicted_, observed_)};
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
  return Scores{Meter(loss_, std::move(meter)), Ratio(sums[0], sums[1]), Ratio(sums[2], sums[3])};
}

}  // namespace parashard
