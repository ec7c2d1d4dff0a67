#pragma once

#include <string_view>

#include "dataset/format/fields.h"
#include "dataset/format/slots/slot_plans.h"

namespace parashard {

// Builds one sample from the values of its slots, which must come in the order of their plans.
class SlotValues {
 public:
  using Use = SlotPlans::Use;

  SlotValues(const FormatOptions& options, Samples& samples)
      : options_(options), samples_(samples) {}

  // Must come before the slot's values. The caller adds the slot's name to errors.
  absl::Status Begin(const SlotPlans::Plan& plan, uint64_t count);

  absl::Status Add(const SlotPlans::Plan& plan, std::string_view word) {
    if (plan.use != Use::kSparse) return AddOther(plan, word);
    PS_ASSIGN_OR_RETURN(const uint64_t id, ParseId(word));
    samples_.AddId(plan.hasher(id));
    return absl::OkStatus();
  }

  void End(const SlotPlans::Plan& plan) {
    if (plan.use == Use::kSparse) samples_.EndSlot();
  }

  // In place of Begin, Add and End, for a slot whose only value is `number`. Does nothing and
  // returns false unless the slot is a feature that takes it. Clang would inline neither this
  // nor what it calls, and the calls cost more than their work.
  [[gnu::always_inline, gnu::flatten]] bool TryAddSingle(const SlotPlans::Plan& plan,
                                                         uint64_t number) {
    if (plan.use == Use::kSparse) {
      samples_.AddId(plan.hasher(number));
      samples_.EndSlot();
    } else if (plan.use == Use::kDense && plan.declared.width == 1) {
      samples_.dense.push_back(static_cast<float>(number));
    } else {
      return false;
    }
    return true;
  }

  // Likewise for a slot with no value.
  [[gnu::always_inline, gnu::flatten]] bool TryAddEmpty(const SlotPlans::Plan& plan) {
    if (plan.use == Use::kSparse) {
      samples_.EndSlot();
    } else if (plan.use == Use::kDense && plan.declared.width == 1) {
      samples_.dense.push_back(kNoValue);
    } else {
      return false;
    }
    return true;
  }

  void EndSample() { samples_.EndSample(label_, weight_); }

 private:
  absl::Status AddOther(const SlotPlans::Plan& plan, std::string_view word);

  const FormatOptions& options_;
  Samples& samples_;
  float label_ = 0;
  float weight_ = 1;
};

}  // namespace parashard
