#include "worker/train/gpu_executor.h"

#include <numeric>
#include <utility>

#include "common/text.h"
#include "gpu/model/model_steps.h"
#include "gpu/open_device.h"

namespace parashard {

class GpuTraining::Executor final : public StepExecutor {
 public:
  Executor(GpuTraining& owner, std::unique_ptr<SplitPass> pass, const ModelCard& card)
      : owner_(owner),
        pass_(std::move(pass)),
        layout_(card.spec, card.Inputs()),
        steps_(*pass_, layout_, card.spec.loss) {}

  Batch::Ids id_format() const override { return Batch::Ids::kRaw; }
  // Each trainer owns some of the rows, so it takes part in the others' steps too.
  uint64_t CountSteps(const BatchPlan&) const override { return pass_->steps(); }

  absl::Status Step(Batch batch, Emit emit) override {
    context_.times.Begin(Activity::kComputing);
    return steps_.Step(std::move(batch), emit, context_.interrupt);
  }

  absl::Status Finish(Emit emit, bool has_paused_early) override {
    if (has_paused_early) owner_.next_keys_.reset();
    PS_RETURN_IF_ERROR(steps_.Finish(emit));
    if (pass_->is_split() && context_.is_trainer_0() &&
        !std::exchange(owner_.has_logged_split_, true)) {
      context_.runtime.log(absl::StrCat("a pass took ", Counted(pass_->part() + 1, "part"),
                                        ", as its rows do not fit in ",
                                        FormatBytes(pass_->memory())));
    }
    context_.times.Begin(Activity::kPushing);
    return pass_->End(context_.interrupt);
  }

 private:
  GpuTraining& owner_;
  TrainerContext& context_ = owner_.context_;
  const std::unique_ptr<SplitPass> pass_;
  const ModelLayout layout_;
  ModelSteps steps_;
};

absl::StatusOr<std::unique_ptr<GpuTraining>> GpuTraining::Start(TrainerContext& context,
                                                                const GpuSettings& settings) {
  const Logger log = context.is_trainer_0() ? context.runtime.log : [](std::string_view) {};
  PS_ASSIGN_OR_RETURN(const OpenedDevice opened,
                      OpenDevice(settings, context.threads, context.role().trainer_count, log));
  std::unique_ptr<GpuTraining> training(new GpuTraining(context));
  // cuBLAS allocates its workspace in its first call, which must come before rows fill the device.
  const DeviceArray<float> zeros = opened.device.Zeros<float>(2);
  if (opened.device.ShouldRun(1)) {
    opened.device.Check(opened.device.backend().Multiply({zeros.data(), 1}, {zeros.data(), 1}, 1, 1,
                                                         1, zeros.data() + 1));
  }
  PS_RETURN_IF_ERROR(opened.device.status());
  training->memory_ = opened.pass_memory;
  PS_ASSIGN_OR_RETURN(World * world, context.Collectives());
  PS_ASSIGN_OR_RETURN(training->ranks_, PassRanks::Join(opened.device, world, context.interrupt));
  return training;
}

absl::StatusOr<std::unique_ptr<StepExecutor>> GpuTraining::BeginPass(
    const std::vector<TableSpec>& tables, const ModelCard& card, const BatchPlan& plan,
    const std::optional<BatchPlan>& next) {
  std::vector<uint32_t> slots(card.Inputs().slots.size());
  std::iota(slots.begin(), slots.end(), 0);
  const PassShape shape{{{tables[ModelLayout::kSparse], slots}, {tables[ModelLayout::kDense]}},
                        memory_};
  context_.times.Begin(Activity::kPulling);
  PS_ASSIGN_OR_RETURN(auto pass, SplitPass::Begin(*ranks_, context_.client, carryover_, shape, plan,
                                                  next_keys_.get(), context_.interrupt));
  next_keys_ = next ? std::make_unique<AsyncWorkingSet>(*next, 0, shape) : nullptr;
  return std::make_unique<Executor>(*this, std::move(pass), card);
}

}  // namespace parashard
