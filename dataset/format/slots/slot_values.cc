#include "dataset/format/slots/slot_values.h"

#include "common/text.h"

namespace parashard {

absl::Status SlotValues::Begin(const SlotPlans::Plan& plan, uint64_t count) {
  if (count > kMaxIds) return TooManyIds();
  if (plan.use == Use::kSparse || plan.use == Use::kSkip) return absl::OkStatus();
  const char* has = options_.format == Format::kMultislot ? "it declares " : "it has ";
  if (plan.use != Use::kDense) {
    return count == 1 ? absl::OkStatus()
                      : Invalid(has, Counted(count, "value"), ", but must have one");
  }
  if (count == 0) {
    samples_.dense.insert(samples_.dense.end(), plan.declared.width, kNoValue);
  } else if (count != plan.declared.width) {
    return Invalid(has, Counted(count, "value"), ", but its width is ", plan.declared.width);
  }
  return absl::OkStatus();
}

absl::Status SlotValues::AddOther(const SlotPlans::Plan& plan, std::string_view word) {
  if (plan.use == Use::kDense) {
    PS_ASSIGN_OR_RETURN(samples_.dense.emplace_back(), ParseNumber(word, options_.decimal));
  } else if (plan.use == Use::kLabel) {
    PS_ASSIGN_OR_RETURN(label_, ParseLabel(word, options_, samples_));
  } else if (plan.use == Use::kWeight) {
    PS_ASSIGN_OR_RETURN(weight_, ParseSampleWeight(word, options_.decimal));
  } else if (plan.use == Use::kTag) {
    samples_.AddTag(word);
  }
  return absl::OkStatus();
}

}  // namespace parashard
