#pragma once

#include <memory>

#include "gpu/pass_cache.h"

namespace parashard {

// A pass over some samples, as one cache or, if their rows do not fit, as several in turn. While
// one is in use, the keys of the next are found. All trainers make the same calls.
class SplitPass {
 public:
  // `ahead`, which may be null, plans these samples from step 0 in this shape. If it fails, the
  // plan is made anew.
  static absl::StatusOr<std::unique_ptr<SplitPass>> Begin(PassRanks& ranks, TableClient& client,
                                                          PassShape shape, PassSamples samples,
                                                          const Planning* ahead,
                                                          const Interrupt& interrupt);

  // Those of the trainer that has the most.
  uint64_t steps() const { return steps_; }
  // Which cache is in use, from 0.
  uint64_t part() const { return part_; }
  bool is_split() const { return part_ > 0 || end_step_ != KeyPlan::kToTheEnd; }
  PassCache& cache() { return *cache_; }

  // Follows each step, taken or not. After an error of these two, the pass is of no more use.
  absl::Status Advance(const Interrupt& interrupt);
  absl::Status End(const Interrupt& interrupt) { return cache_->End(interrupt); }

 private:
  SplitPass(PassRanks& ranks, TableClient& client, PassShape shape, PassSamples samples)
      : ranks_(ranks), client_(client), shape_(std::move(shape)), samples_(std::move(samples)) {}

  absl::Status BeginPart(const KeyPlan& plan, const Interrupt& interrupt);

  PassRanks& ranks_;
  TableClient& client_;
  const PassShape shape_;
  const PassSamples samples_;
  uint64_t steps_ = 0;
  uint64_t step_ = 0;
  uint64_t end_step_ = 0;
  uint64_t part_ = 0;
  std::unique_ptr<PassCache> cache_;
  std::unique_ptr<Planning> next_;
};

}  // namespace parashard
