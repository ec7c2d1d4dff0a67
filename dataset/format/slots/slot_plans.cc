#include "dataset/format/slots/slot_plans.h"

#include <algorithm>
#include <string>

#include "common/text.h"
#include "dataset/format/columns.h"
#include "dataset/schema/limits.h"

namespace parashard {

absl::StatusOr<SlotPlans> SlotPlans::Make(FormatOptions options) {
  std::vector<std::string> reserved = options.ignore;
  reserved.insert(reserved.end(), options.dense.begin(), options.dense.end());
  reserved.insert(reserved.end(), {options.label, options.weight, options.ins_id});
  std::vector<std::string> names;
  SlotPlans plans;
  for (const SlotDeclaration& slot : options.slots) {
    const std::string& name = names.emplace_back(CanonicalName(slot.name));
    plans.slots.push_back({slot});
    // Float slots are dense, unless they have another use.
    if (slot.is_float && std::ranges::count(reserved, name, CanonicalName) == 0)
      options.dense.push_back(name);
  }
  PS_ASSIGN_OR_RETURN(const ColumnRoles roles, ColumnRoles::Assign(names, options, "slot"));
  plans.label = roles.label;
  if (options.label_kind != LabelKind::kUnused) {
    plans.slots[*roles.label].use = Use::kLabel;
    if (roles.weight) plans.slots[*roles.weight].use = Use::kWeight;
  }
  if (roles.ins_id && options.keeps_tags) plans.slots[*roles.ins_id].use = Use::kTag;
  for (const size_t slot : roles.dense) plans.slots[slot].use = Use::kDense;
  for (const size_t slot : roles.sparse) plans.slots[slot].use = Use::kSparse;

  for (size_t i = 0; i < names.size(); ++i) {
    Plan& plan = plans.slots[i];
    if (plan.use == Use::kDense) {
      if (plan.declared.width > kMaxDenseWidth) {
        return Invalid("the dense slot ", Quoted(names[i]), " has ",
                       WithCommas(plan.declared.width), " values, but the limit is ",
                       WithCommas(kMaxDenseWidth));
      }
      plans.schema.AddDenseSlot({names[i], plan.declared.width});
    } else if (plan.use == Use::kSparse) {
      plan.hasher = FeatureHasher(
          plans.schema.slots.emplace_back(MakeSlot(names[i], "", options)).name_space);
    }
  }
  return plans;
}

}  // namespace parashard
