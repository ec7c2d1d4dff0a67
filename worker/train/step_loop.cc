#include "worker/train/step_loop.h"

#include <algorithm>
#include <cmath>
#include <thread>
#include <vector>

#include "common/concurrency/work_queue.h"

namespace parashard {
namespace {

// Assembles a plan's batches a little ahead of their use, on a thread of its own.
class BatchPrefetcher {
 public:
  BatchPrefetcher(const Schema& schema, const BatchPlan& plan, Batch::Ids ids)
      : thread_([this, &schema, &plan, ids] {
          for (uint64_t step = 0; step < plan.steps(); ++step) {
            if (!ready_.Push(Batch::Gather(schema, plan.blocks, plan.OfStep(step), ids))) return;
          }
          ready_.Close();
        }) {}
  ~BatchPrefetcher() { ready_.Close(); }

  // Returns empty batches after the plan's last.
  Batch Next() { return ready_.Pop().value_or(Batch()); }

 private:
  WorkQueue<Batch> ready_{2};
  std::jthread thread_;
};

absl::Status Diverged(std::string_view how) {
  return Invalid("training diverged: ", how,
                 ". Lower the learning rates, or scale down very large labels and weights.");
}

}  // namespace

absl::Status ExplainDivergence(const absl::Status& status) {
  return absl::IsOutOfRange(status) ? Diverged(status.message()) : status;
}

absl::StatusOr<Pause> RunSteps(TrainerContext& context, const ModelCard& card,
                               StepExecutor& executor, const BatchPlan& plan,
                               Safepoints* safepoints, BatchObserver observe) {
  std::vector<float> unscaled;
  const auto emit = [&](Batch& batch, std::span<const float> outputs) {
    if (!std::ranges::all_of(outputs, [](float output) { return std::isfinite(output); }))
      return Diverged("the model's output is not finite");
    if (const LabelScaler& scaler = card.label_scaler; !scaler.is_identity()) {
      scaler.RestoreLabels(batch.labels);
      unscaled.clear();
      for (const float output : outputs) unscaled.push_back(scaler.RestoreOutput(output));
      outputs = unscaled;
    }
    observe(batch, outputs);
    return absl::OkStatus();
  };

  const Schema inputs = card.Inputs();
  BatchPrefetcher batches(inputs, plan, executor.id_format());
  const uint64_t own_end = plan.first_step + executor.CountSteps(plan);
  Pause pause{plan.first_step};
  do {
    const Seconds start = context.runtime.clock.Now();
    context.times.Begin(Activity::kLoading);
    const Seconds busy_before = context.times.busy();
    uint64_t samples = 0;
    executor.BeginInterval(pause.step);
    uint64_t steps = plan.end_step - std::min(pause.step, plan.end_step);
    if (safepoints != nullptr) steps = std::min(steps, safepoints->interval());
    for (uint64_t step = pause.step; step < std::min(pause.step + steps, own_end); ++step) {
      PS_RETURN_IF_ERROR(context.cancellation.status());
      context.times.Begin(Activity::kLoading);
      Batch batch = batches.Next();
      samples += batch.size();
      PS_RETURN_IF_ERROR(ExplainDivergence(executor.Step(std::move(batch), emit)));
    }
    PS_RETURN_IF_ERROR(ExplainDivergence(executor.EndInterval(emit)));
    pause.step += steps;
    if (safepoints == nullptr) break;
    const Stragglers::Work work{samples, context.times.busy() - busy_before,
                                context.runtime.clock.Now() - start};
    PS_ASSIGN_OR_RETURN(pause, safepoints->Vote(pause.step, steps, work));
  } while (pause.step < plan.end_step && !pause.has_reason());
  PS_RETURN_IF_ERROR(ExplainDivergence(executor.Finish(emit, pause.step < plan.end_step)));
  return pause;
}

}  // namespace parashard
