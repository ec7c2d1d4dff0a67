#include "gpu/split_pass.h"

#include <algorithm>
#include <utility>

namespace parashard {

absl::StatusOr<std::unique_ptr<SplitPass>> SplitPass::Begin(PassRanks& ranks, TableClient& client,
                                                            PassShape shape, PassSamples samples,
                                                            const Planning* ahead,
                                                            const Interrupt& interrupt) {
  absl::StatusOr<Planning::Plan> plan;
  if (ahead != nullptr) plan = ahead->Wait(interrupt);
  if (!plan.ok()) plan = Planning(samples, 0, shape).Wait(interrupt);
  PS_RETURN_IF_ERROR(plan.status());
  std::unique_ptr<SplitPass> pass(
      new SplitPass(ranks, client, std::move(shape), std::move(samples)));
  PS_RETURN_IF_ERROR(pass->BeginPart(**plan, interrupt));
  return pass;
}

absl::Status SplitPass::BeginPart(const KeyPlan& plan, const Interrupt& interrupt) {
  uint64_t names = 0;
  for (const PassTable& table : shape_.tables) names = HashBytes(table.spec.name, names);
  PS_ASSIGN_OR_RETURN(const auto all,
                      ranks_.Gather({names, plan.end_step, samples_.steps()}, interrupt));
  end_step_ = KeyPlan::kToTheEnd;
  for (size_t trainer = 0; trainer < all.size(); ++trainer) {
    if (all[trainer][0] != all[0][0]) {
      return Invalid("trainers 0 and ", trainer, " begin a pass on different tables");
    }
    end_step_ = std::min(end_step_, all[trainer][1]);
    steps_ = std::max(steps_, all[trainer][2]);
  }
  if (end_step_ != KeyPlan::kToTheEnd)
    next_ = std::make_unique<Planning>(samples_, end_step_, shape_);
  PS_ASSIGN_OR_RETURN(cache_,
                      PassCache::Begin(ranks_, client_, shape_.tables, plan, end_step_, interrupt));
  return absl::OkStatus();
}

absl::Status SplitPass::Advance(const Interrupt& interrupt) {
  if (++step_ != end_step_) return absl::OkStatus();
  PS_RETURN_IF_ERROR(cache_->End(interrupt));
  cache_.reset();
  ++part_;
  PS_ASSIGN_OR_RETURN(const Planning::Plan plan, std::exchange(next_, nullptr)->Wait(interrupt));
  return BeginPart(*plan, interrupt);
}

}  // namespace parashard
