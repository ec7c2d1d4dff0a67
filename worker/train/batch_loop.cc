#include "worker/train/batch_loop.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <utility>

namespace parashard {
namespace {

absl::Status Diverged(std::string_view how) {
  return Invalid("training diverged: ", how,
                 ". Lower the learning rates, or scale down very large labels and weights.");
}

// A key is shown once for each time that a sample has it, and clicked if that sample is positive.
BatchCounts CountsOf(const Batch& batch, Loss loss) {
  BatchCounts counts = {std::vector<Counts>(batch.keys.size()), {}};
  const size_t slots = (batch.offsets.size() - 1) / std::max<size_t>(batch.size(), 1);
  for (size_t sample = 0; sample < batch.size(); ++sample) {
    const Counts one{1, loss == Loss::kLogistic ? batch.labels[sample] : 0};
    for (size_t i = batch.offsets[sample * slots]; i < batch.offsets[(sample + 1) * slots]; ++i) {
      counts[ModelLayout::kSparse][batch.rows[i]] += one;
    }
  }
  return counts;
}

struct Requested {
  Batch batch;
  std::shared_ptr<const BatchKeys> keys;
};

absl::Status Step(Model& model, Parameters& parameters, const Requested& next, Purpose purpose,
                  TimeSheet& times) {
  const Batch& batch = next.batch;
  PS_ASSIGN_OR_RETURN(const BatchRows rows, parameters.Take(nullptr));
  times.Begin(Activity::kComputing);
  if (purpose == Purpose::kScore) {
    model.Forward(batch, rows);
  } else {
    BatchUpdate update{next.keys, model.ForwardAndBackward(batch, rows),
                       CountsOf(batch, model.loss()), static_cast<uint32_t>(batch.size())};
    times.Begin(Activity::kPushing);
    PS_RETURN_IF_ERROR(parameters.Update(std::move(update), nullptr));
    times.Begin(Activity::kComputing);
  }
  return CheckOutputs(model.outputs());
}

}  // namespace

absl::Status BlameDivergence(const absl::Status& status) {
  return absl::IsOutOfRange(status) ? Diverged(status.message()) : status;
}

absl::Status CheckOutputs(std::span<const float> outputs) {
  const auto is_finite = [](float output) { return std::isfinite(output); };
  return std::ranges::all_of(outputs, is_finite) ? absl::OkStatus()
                                                 : Diverged("the model's output is not finite");
}

absl::Status RunBatches(Model& model, Parameters& parameters, const ModelCard& card,
                        const BatchPlan& samples, Purpose purpose, const Cancellation& cancellation,
                        TimeSheet& times, BatchObserver observe) {
  BatchFeed feed(card.schema, samples, Batch::Ids::kNumbered);
  const std::vector<Key> dense_keys = model.layout().DenseKeys();
  uint64_t steps = 0;
  const auto request_next = [&]() -> absl::StatusOr<std::optional<Requested>> {
    times.Begin(Activity::kLoading);
    std::optional<Batch> batch = feed.Next();
    times.Begin(Activity::kPulling);
    if (!batch) return std::nullopt;
    if (purpose == Purpose::kScore) card.scaler.Clip(batch->dense);
    const auto keys = std::make_shared<const BatchKeys>(BatchKeys{batch->keys, dense_keys});
    PS_RETURN_IF_ERROR(BlameDivergence(parameters.Request(keys, steps++)));
    return Requested{*std::move(batch), keys};
  };
  PS_ASSIGN_OR_RETURN(std::optional<Requested> current, request_next());
  while (current) {
    PS_RETURN_IF_ERROR(cancellation.status());
    PS_ASSIGN_OR_RETURN(std::optional<Requested> next, request_next());
    PS_RETURN_IF_ERROR(BlameDivergence(Step(model, parameters, *current, purpose, times)));
    observe(current->batch, model.outputs());
    current = std::move(next);
  }
  times.Begin(Activity::kPushing);
  return BlameDivergence(parameters.Finish());
}

}  // namespace parashard
