#include "gpu/pass/split_pass.h"

#include <algorithm>
#include <utility>

namespace parashard {
namespace {

absl::Status OutOfMemory(std::string_view advice) {
  return absl::ResourceExhaustedError(
      absl::StrCat("a trainer's device is out of memory, and the pass has ended. All that it has "
                   "learned is on the servers. ",
                   advice));
}

}  // namespace

SplitPass::SplitPass(PassRanks& ranks, TableClient& client, Carryover& carryover, PassShape shape,
                     BatchPlan samples)
    : ranks_(ranks),
      client_(client),
      carryover_(carryover),
      shape_(std::move(shape)),
      samples_(std::move(samples)) {
  shape_.memory = std::min(shape_.memory, carryover_.memory_limit);
}

absl::StatusOr<std::unique_ptr<SplitPass>> SplitPass::Begin(PassRanks& ranks, TableClient& client,
                                                            Carryover& carryover, PassShape shape,
                                                            BatchPlan samples,
                                                            const AsyncWorkingSet* ahead,
                                                            const Interrupt& interrupt) {
  std::unique_ptr<SplitPass> pass(
      new SplitPass(ranks, client, carryover, std::move(shape), std::move(samples)));
  absl::StatusOr<AsyncWorkingSet::Result> working_set;
  if (ahead != nullptr) working_set = ahead->Wait(interrupt);
  if (!working_set.ok() ||
      (*working_set)->BytesBefore(pass->shape_, (*working_set)->end_step) > pass->memory()) {
    working_set = pass->WorkingSetFromHere(interrupt);
  }
  PS_RETURN_IF_ERROR(working_set.status());
  PS_RETURN_IF_ERROR(pass->BeginPart(*std::move(working_set), interrupt));
  return pass;
}

absl::Status SplitPass::BeginPart(AsyncWorkingSet::Result working_set, const Interrupt& interrupt) {
  while (true) {
    absl::Status tried = TryPart(*working_set, interrupt);
    if (!absl::IsResourceExhausted(tried)) return tried;
    PS_ASSIGN_OR_RETURN(working_set, SmallerWorkingSet(interrupt));
  }
}

absl::Status SplitPass::TryPart(const WorkingSet& working_set, const Interrupt& interrupt) {
  uint64_t names = 0;
  for (const PassTable& table : shape_.tables) names = HashBytes(table.spec.name, names);
  PS_ASSIGN_OR_RETURN(const auto all,
                      ranks_.Gather({names, working_set.end_step, samples_.steps()}, interrupt));
  first_step_ = step_;
  end_step_ = WorkingSet::kToTheEnd;
  for (size_t trainer = 0; trainer < all.size(); ++trainer) {
    if (all[trainer][0] != all[0][0]) {
      return Invalid("trainers 0 and ", trainer, " begin a pass on different tables");
    }
    end_step_ = std::min(end_step_, all[trainer][1]);
    steps_ = std::max(steps_, all[trainer][2]);
  }
  bytes_ = working_set.BytesBefore(shape_, end_step_);
  next_ = end_step_ != WorkingSet::kToTheEnd
              ? std::make_unique<AsyncWorkingSet>(samples_, end_step_, shape_)
              : nullptr;
  PS_ASSIGN_OR_RETURN(PassRows rows,
                      PassRows::Fetch(ranks_, client_, shape_.tables, working_set, end_step_,
                                      std::exchange(carryover_.rows, {}), interrupt));
  cache_.emplace(ranks_, std::move(rows));
  return absl::OkStatus();
}

absl::StatusOr<AsyncWorkingSet::Result> SplitPass::SmallerWorkingSet(const Interrupt& interrupt) {
  next_.reset();
  ranks_.device().Trim();
  PS_ASSIGN_OR_RETURN(const auto all, ranks_.Gather({bytes_}, interrupt));
  const uint64_t bytes = std::ranges::max(all)[0];
  if (std::min(end_step_, steps_) <= first_step_ + 1 || bytes == 0) {
    // The rows were not the cause.
    carryover_.memory_limit = UINT64_MAX;
    return OutOfMemory("Even the rows of one step leave too little. Use smaller batches.");
  }
  has_lacked_memory_ = true;
  shape_.memory = carryover_.memory_limit = std::min(bytes, shape_.memory) / 2;
  return WorkingSetFromHere(interrupt);
}

void SplitPass::Rewind(BatchPlan samples) {
  samples_ = std::move(samples);
  step_ = 0;
}

absl::StatusOr<StepAgreement> SplitPass::AgreeOnStep(const StepContribution& contribution,
                                                     const Interrupt& interrupt) {
  PS_ASSIGN_OR_RETURN(const StepAgreement agreement, cache_->AgreeOnStep(contribution, interrupt));
  if (!agreement.lacks_memory) return agreement;
  PS_RETURN_IF_ERROR(cache_->WriteBack(interrupt).status());
  cache_.reset();
  ++part_;
  if (!agreement.can_repeat) {
    ranks_.device().Trim();
    return OutOfMemory("Set a lower gpu_memory, or use smaller batches.");
  }
  PS_ASSIGN_OR_RETURN(AsyncWorkingSet::Result working_set, SmallerWorkingSet(interrupt));
  PS_RETURN_IF_ERROR(BeginPart(std::move(working_set), interrupt));
  return agreement;
}

absl::Status SplitPass::Advance(const Interrupt& interrupt) {
  cache_->DropStep();
  if (++step_ != end_step_) return absl::OkStatus();
  PS_ASSIGN_OR_RETURN(carryover_.rows, cache_->End(interrupt));
  cache_.reset();
  ++part_;
  PS_ASSIGN_OR_RETURN(AsyncWorkingSet::Result working_set,
                      std::exchange(next_, nullptr)->Wait(interrupt));
  return BeginPart(std::move(working_set), interrupt);
}

absl::Status SplitPass::End(const Interrupt& interrupt) {
  PS_ASSIGN_OR_RETURN(carryover_.rows, cache_->End(interrupt));
  uint64_t& limit = carryover_.memory_limit;
  if (!has_lacked_memory_) limit = limit > UINT64_MAX / 2 ? UINT64_MAX : 2 * limit + 1;
  return absl::OkStatus();
}

}  // namespace parashard
