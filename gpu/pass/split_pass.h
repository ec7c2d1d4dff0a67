#pragma once

#include <memory>
#include <optional>

#include "gpu/pass/pass_cache.h"

namespace parashard {

// The state that one pass leaves for the trainer's next pass.
struct Carryover {
  WrittenBackRows rows;
  // The limit on a part's rows, in bytes, since a device ran out of memory. It doubles with each
  // pass in which none does.
  uint64_t memory_limit = UINT64_MAX;
};

// A GPU pass: fetch the rows of some samples, train on them in device memory, and write them back.
// If the rows do not fit, the pass is split into consecutive parts, each with its own PassCache.
// The keys of the next part are found in the background. If a device runs out of memory, the parts
// get smaller.
//
// All trainers make the same calls. After an error, the pass is unusable.
class SplitPass {
 public:
  // `ahead`, which may be null, finds the working set of these samples from step 0 in this shape.
  // If it fails, the set is made anew. `carryover` must outlive the pass.
  static absl::StatusOr<std::unique_ptr<SplitPass>> Begin(PassRanks& ranks, TableClient& client,
                                                          Carryover& carryover, PassShape shape,
                                                          BatchPlan samples,
                                                          const AsyncWorkingSet* ahead,
                                                          const Interrupt& interrupt);

  // The steps of the trainer that has the most.
  uint64_t steps() const { return steps_; }
  // Which cache is in use, from 0.
  uint64_t part() const { return part_; }
  bool is_split() const { return part_ > 0 || end_step_ != WorkingSet::kToTheEnd; }
  // Whether the next Advance begins another part.
  bool is_last_of_part() const { return step_ + 1 == end_step_; }
  // What the rows of a part may take.
  uint64_t memory() const { return shape_.memory; }
  const PassRanks& ranks() const { return ranks_; }
  PassCache& cache() { return *cache_; }

  // For a pass that is not split: the next steps are those of `samples`, which have its keys.
  void Rewind(BatchPlan samples);

  // As PassCache::AgreeOnStep. If a trainer is out of memory, the rows are written back. If all
  // trainers can repeat the step, a smaller part then begins with it. Otherwise, or if no part can
  // be smaller, the error is ResourceExhausted.
  absl::StatusOr<StepAgreement> AgreeOnStep(const StepContribution& contribution,
                                            const Interrupt& interrupt);
  // Call after each step, taken or not, unless it is to be repeated.
  absl::Status Advance(const Interrupt& interrupt);
  absl::Status End(const Interrupt& interrupt);

 private:
  SplitPass(PassRanks& ranks, TableClient& client, Carryover& carryover, PassShape shape,
            BatchPlan samples);

  absl::StatusOr<AsyncWorkingSet::Result> WorkingSetFromHere(const Interrupt& interrupt) const {
    return AsyncWorkingSet(samples_, step_, shape_).Wait(interrupt);
  }
  absl::Status BeginPart(AsyncWorkingSet::Result working_set, const Interrupt& interrupt);
  absl::Status TryPart(const WorkingSet& working_set, const Interrupt& interrupt);
  // Halves the memory of the latest part, and returns the working set of the next.
  absl::StatusOr<AsyncWorkingSet::Result> SmallerWorkingSet(const Interrupt& interrupt);

  PassRanks& ranks_;
  TableClient& client_;
  Carryover& carryover_;
  PassShape shape_;
  BatchPlan samples_;
  uint64_t steps_ = 0;
  uint64_t step_ = 0;
  uint64_t part_ = 0;
  bool has_lacked_memory_ = false;
  // Of the latest part.
  uint64_t first_step_ = 0;
  uint64_t end_step_ = 0;
  uint64_t bytes_ = 0;
  std::optional<PassCache> cache_;
  std::unique_ptr<AsyncWorkingSet> next_;
};

}  // namespace parashard
