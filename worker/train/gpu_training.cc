#include "worker/train/gpu_training.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "common/text.h"
#include "gpu/model/model_steps.h"
#include "gpu/open_device.h"

namespace parashard {

absl::StatusOr<std::unique_ptr<GpuTraining>> GpuTraining::Start(TrainerContext& team,
                                                                const GpuSettings& settings) {
  const Logger log = team.is_first() ? team.runtime.log : [](std::string_view) {};
  PS_ASSIGN_OR_RETURN(const OpenedDevice opened,
                      OpenDevice(settings, team.threads, team.role().trainer_count, log));
  std::unique_ptr<GpuTraining> training(new GpuTraining(team));
  // The library of matrix products takes its memory at the first, and must get it before the rows.
  const DeviceArray<float> zeros = opened.device.Zeros<float>(2);
  if (opened.device.IsFor(1)) {
    opened.device.Check(opened.device.backend().Multiply({zeros.data(), 1}, {zeros.data(), 1}, 1, 1,
                                                         1, zeros.data() + 1));
  }
  PS_RETURN_IF_ERROR(opened.device.status());
  training->memory_ = opened.pass_memory;
  PS_ASSIGN_OR_RETURN(World * world, team.Collectives());
  PS_ASSIGN_OR_RETURN(training->ranks_, PassRanks::Join(opened.device, world, team.interrupt));
  return training;
}

absl::StatusOr<Pause> GpuTraining::Train(const std::vector<TableSpec>& tables, const Model& model,
                                         const Schema& schema, const BatchPlan& samples,
                                         const std::optional<BatchPlan>& next,
                                         Safepoints& safepoints, BatchObserver observe) {
  std::vector<uint32_t> slots(schema.slots.size());
  std::iota(slots.begin(), slots.end(), 0);
  const PassShape shape{{{tables[ModelLayout::kSparse], slots}, {tables[ModelLayout::kDense]}},
                        memory_};
  team_.times.Begin(Activity::kPulling);
  PS_ASSIGN_OR_RETURN(const auto pass, SplitPass::Begin(*ranks_, team_.client, carryover_, shape,
                                                        samples, ahead_.get(), interrupt_));
  ahead_ = next ? std::make_unique<Planning>(*next, 0, shape) : nullptr;
  BatchFeed feed(schema, samples, Batch::Ids::kAsTheyCome);
  ModelSteps steps(*pass, model.layout(), model.loss(),
                   [&](const Batch& batch, std::span<const float> outputs) {
                     PS_RETURN_IF_ERROR(CheckOutputs(outputs));
                     observe(batch, outputs);
                     return absl::OkStatus();
                   });
  const auto take = [&](const BatchPlan& part) {
    team_.times.Begin(Activity::kComputing);
    const uint64_t end = std::min(part.end_step, samples.first_step + pass->steps());
    for (uint64_t step = part.first_step; step < end; ++step) {
      PS_RETURN_IF_ERROR(interrupt_());
      PS_RETURN_IF_ERROR(BlameDivergence(steps.Take(feed.Next().value_or(Batch()), interrupt_)));
    }
    return absl::OkStatus();
  };
  PS_ASSIGN_OR_RETURN(const Pause pause, safepoints.Run(samples, take));
  if (pause.step < samples.end_step) ahead_.reset();
  PS_RETURN_IF_ERROR(steps.Finish());
  if (pass->is_split() && ranks_->rank() == 0 && !std::exchange(has_told_of_split_, true)) {
    team_.runtime.log(absl::StrCat("a pass took ", Counted(pass->part() + 1, "part"),
                                   ", as its rows do not fit in ", FormatBytes(pass->memory())));
  }
  team_.times.Begin(Activity::kPushing);
  PS_RETURN_IF_ERROR(BlameDivergence(pass->End(interrupt_)));
  return pause;
}

}  // namespace parashard
