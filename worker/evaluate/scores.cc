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

Scores Scores::Estimate(const Meter& meter) {
  const std::vector<Meter::Band> all = meter.Reliability(1);
  return {.meter = meter,
          .calibration = all.empty() ? std::nullopt : Ratio(all[0].predicted, all[0].observed)};
}

void Scores::AddReliabilityTo(MetricsRecord& record) const {
  int number = 0;
  for (const Meter::Band& band : meter.Reliability(10)) {
    record.Set(absl::StrCat("predicted_", ++number), band.predicted);
    record.Set(absl::StrCat("observed_", number), band.observed);
  }
}

double Scores::total_loss() const {
  double total = meter.MeanLoss().value_or(0);
  for (const Scores& other : more) total += other.total_loss();
  return total;
}

void Scores::AddTo(MetricsRecord& record) const {
  record.Set("samples", meter.samples());
  record.Set("loss", meter.MeanLoss());
  record.Set("auc", meter.Auc());
  record.Set("grouped_auc", grouped_auc);
  record.Set("calibration", calibration);
  for (const Scores& other : more) {
    record.Set(other.label + ".loss", other.meter.MeanLoss());
    record.Set(other.label + ".auc", other.meter.Auc());
    record.Set(other.label + ".calibration", other.calibration);
  }
}

std::optional<double> Scores::error() const {
  const std::optional<double> loss = meter.MeanLoss();
  return loss && meter.loss() == Loss::kSquared ? std::sqrt(*loss) : loss;
}

std::string Scores::ToString() const {
  const auto metrics = [](const Scores& one) {
    return absl::StrCat(one.label.empty() ? ", " : "; " + Quoted(one.label) + ": ",
                        one.meter.loss() == Loss::kSquared
                            ? "RMSE "
                            : absl::StrCat("AUC ", FormatMetric(one.meter.Auc()), ", log loss "),
                        FormatMetric(one.error()));
  };
  std::string text = Counted(meter.samples(), "sample") + metrics(*this);
  for (const Scores& other : more) text += metrics(other);
  return text;
}

ScoreAccumulator::ScoreAccumulator(const ModelSpec& model, std::optional<size_t> group_slot,
                                   size_t bins)
    : group_slot_(group_slot), labels_(model.label_count(), {.meter = Meter(model.loss, bins)}) {
  for (size_t i = 0; i < model.labels.size(); ++i) labels_[i].name = model.labels[i];
}

void ScoreAccumulator::OfLabel::Add(float output, float label, float weight,
                                    std::optional<Key> group) {
  meter.Add({&output, 1}, {&label, 1}, {&weight, 1});
  predicted += weight * Score(meter.loss(), output);
  observed += weight * label;
  if (group) grouped.push_back({*group, output, label > 0 ? weight : -weight});
}

void ScoreAccumulator::Add(const Batch& batch, std::span<const float> outputs) {
  const size_t slots = (batch.offsets.size() - 1) / batch.size();
  for (size_t i = 0; i < batch.size(); ++i) {
    std::optional<Key> group;
    if (group_slot_) {
      const uint32_t* ids = &batch.offsets[i * slots + *group_slot_];
      if (ids[0] < ids[1]) group = batch.keys[batch.rows[ids[0]]];
    }
    for (size_t label = 0; label < labels_.size(); ++label)
      labels_[label].Add(outputs[label * batch.size() + i], batch.labels_of(label)[i],
                         batch.weights[i], group);
  }
}

void ScoreAccumulator::AddRow(const Samples& samples, size_t row, std::span<const float> outputs) {
  for (size_t label = 0; label < labels_.size(); ++label) {
    labels_[label].Add(outputs[label * samples.size() + row], samples.label(row, label),
                       samples.weights[row],
                       group_slot_ ? samples.first_id(row, *group_slot_) : std::nullopt);
  }
}

absl::Status ScoreAccumulator::OfLabel::GatherGroups(Group& trainers, const Interrupt& interrupt) {
  using Sample = GroupedAuc::Sample;
  std::vector<std::vector<Sample>> parts(trainers.ranks().size());
  for (const Sample& sample : std::exchange(grouped, {}))
    parts[Mix(sample.group) % parts.size()].push_back(sample);
  std::vector<Buffer> sent;
  sent.reserve(parts.size());
  for (std::vector<Sample>& part : parts)
    sent.push_back(Buffer::CopyOf<Sample>(std::exchange(part, {})));
  PS_ASSIGN_OR_RETURN(const std::vector<Buffer> received,
                      SwapBuffers(trainers, std::move(sent), interrupt));
  for (const Buffer& part : received) {
    const std::span<Sample> samples = part.As<Sample>();
    grouped.insert(grouped.end(), samples.begin(), samples.end());
  }
  return absl::OkStatus();
}

absl::StatusOr<Scores> ScoreAccumulator::Sum(OfLabel& label, TrainerContext* context) const {
  std::vector<double> meter = label.meter.sums();
  if (context != nullptr) {
    context->times.Begin(Activity::kWaiting);
    PS_ASSIGN_OR_RETURN(meter, context->membership.Sum("score their data", meter));
    context->times.Begin(Activity::kComputing);
    if (group_slot_ && context->role().trainer_count > 1) {
      PS_ASSIGN_OR_RETURN(World * world, context->Collectives());
      PS_RETURN_IF_ERROR(label.GatherGroups(world->all(), context->interrupt));
    }
  }
  const GroupedAuc groups = GroupedAuc::Of(label.grouped);
  std::vector<double> sums = {groups.weighted_sum, groups.weight, label.predicted, label.observed};
  if (context != nullptr) {
    PS_ASSIGN_OR_RETURN(sums, context->membership.Sum("add up their scores", sums));
  }
  return Scores{Meter(label.meter.loss(), std::move(meter)), Ratio(sums[0], sums[1]),
                Ratio(sums[2], sums[3]), label.name};
}

absl::StatusOr<Scores> ScoreAccumulator::SumAll(TrainerContext* context) {
  PS_ASSIGN_OR_RETURN(Scores scores, Sum(labels_[0], context));
  for (OfLabel& label : std::span(labels_).subspan(1)) {
    PS_ASSIGN_OR_RETURN(Scores other, Sum(label, context));
    scores.more.push_back(std::move(other));
  }
  return scores;
}

}  // namespace parashard
