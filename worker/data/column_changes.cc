#include "worker/data/column_changes.h"

#include <algorithm>
#include <set>

#include "dataset/features/column_inference.h"
#include "dataset/format/columns.h"
#include "dataset/format/slots/slot_plans.h"

namespace parashard {
namespace {

using Names = std::set<std::string>;

bool Lists(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::count(names, name, CanonicalName) > 0;
}

// The model's, and those that the job names or no longer ignores.
Names WantedSlots(const FormatOptions& format, const ModelCard& card) {
  Names wanted;
  if (format.sparse) {
    for (const std::string& name : *format.sparse) wanted.insert(CanonicalName(name));
    return wanted;
  }
  wanted.insert(card.ignored.begin(), card.ignored.end());
  for (const Slot& slot : card.schema.slots) wanted.insert(slot.name);
  for (const auto& [name, settings] : format.column) wanted.insert(CanonicalName(name));
  std::erase_if(wanted, [&](const std::string& name) {
    return Lists(format.ignore, name) || Lists(format.dense, name) ||
           Lists({format.weight, format.ins_id}, name);
  });
  return wanted;
}

// The dense columns that are no slots too, with a vector's values as one.
std::vector<std::string> DenseColumnsOf(const Schema& schema, const FormatOptions& format) {
  std::vector<std::string> dense;
  for (const std::string& name : schema.dense) {
    const std::string stem = Lists(format.dense, name) ? name : name.substr(0, name.rfind('['));
    if (!schema.HasSlot(name) && (dense.empty() || dense.back() != stem)) dense.push_back(stem);
  }
  return dense;
}

bool ChangesDense(const FormatOptions& format, const Schema& schema) {
  const std::vector<std::string> dense = DenseColumnsOf(schema, format);
  const auto is_ignored = [&](const std::string& name) { return Lists(format.ignore, name); };
  if (!TraitsOf(format.format).has_named_label) return std::ranges::any_of(dense, is_ignored);
  return TraitsOf(format.format).has_header
             ? !std::ranges::equal(dense, format.dense, {}, {}, CanonicalName)
             : !std::ranges::is_permutation(dense, format.dense, {}, CanonicalName, CanonicalName);
}

}  // namespace

bool ChangesColumns(const JobConfig& job, const ModelCard& card) {
  if (!card.transforms.Follows(job.transforms)) return true;
  FormatOptions format = job.read.format;
  FollowSchema(card.schema, format);
  if (!format.slots.empty()) {
    format.label_kind = LabelKind::kUnused;
    const absl::StatusOr<SlotPlans> declared = SlotPlans::Make(format);
    return !declared.ok() || declared->schema != card.schema;
  }
  Names slots;
  for (const Slot& slot : card.schema.slots) {
    slots.insert(slot.name);
    if (MakeSlot(slot.name, slot.name_space, format) != slot) return true;
  }
  return ChangesDense(format, card.schema) || WantedSlots(format, card) != slots;
}

ReadOptions ReadOptionsToRevise(const JobConfig& job, const ModelCard& card) {
  ReadOptions read = job.read;
  FormatOptions& format = read.format;
  Names wanted = WantedSlots(format, card);
  // Only a survey of the files can find the width of a new dense slot.
  if (read.lacks_slots() && !ChangesDense(format, card.schema)) {
    // A slot that these files happen to lack stays in the model.
    format.slots = read.Expecting(card.schema).format.slots;
    for (const std::string& name : format.ignore) wanted.insert(CanonicalName(name));
    for (const SlotDeclaration& slot : format.slots) wanted.erase(slot.name);
    for (const std::string& name : wanted) format.slots.push_back({name});
  } else if (job.online && TraitsOf(format.format).has_header && !format.sparse) {
    format.sparse_source = "the model or data.column";
    format.sparse.emplace();
    // A column may leave data.ignore because it has left the logs.
    for (const std::string& name : wanted)
      (Lists(card.ignored, name) ? format.sparse_if_present : *format.sparse).push_back(name);
  }
  // The settings of a slot that is dropped would be refused.
  Schema kept = card.schema;
  std::erase_if(kept.slots, [&](const Slot& slot) {
    return Lists(format.ignore, slot.name) || (format.sparse && !Lists(*format.sparse, slot.name));
  });
  FollowSchema(kept, format);
  return read;
}

}  // namespace parashard
