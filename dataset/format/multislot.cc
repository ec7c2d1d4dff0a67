#include "dataset/format/multislot.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "common/hash.h"
#include "common/text.h"
#include "dataset/format/columns.h"
#include "dataset/format/fields.h"

namespace parashard {
namespace {

enum class Use { kSkip, kLabel, kWeight, kDense, kSparse };

struct SlotPlan {
  SlotDeclaration declared;
  Use use = Use::kSkip;
  FeatureHasher hasher{""};
};

class MultislotParser final : public Parser {
 public:
  MultislotParser(Schema schema, FormatOptions options, std::vector<SlotPlan> plans)
      : Parser({.schema = std::move(schema)}),
        options_(std::move(options)),
        plans_(std::move(plans)) {}

  absl::Status Parse(std::string_view record, Samples& samples) const override {
    Scalars scalars;
    for (const SlotPlan& plan : plans_) {
      const absl::Status read = ReadSlot(plan, record, samples, scalars);
      if (!read.ok()) return At("slot " + Quoted(plan.declared.name), read);
    }
    if (!Trim(record).empty()) {
      return Invalid("the line goes on after the last slot, ", Quoted(plans_.back().declared.name),
                     ", with ", Quoted(Trim(record)));
    }
    samples.EndSample(scalars.label, scalars.weight);
    return absl::OkStatus();
  }

 private:
  struct Scalars {
    float label = 0;
    float weight = 1;
  };

  absl::Status ReadSlot(const SlotPlan& plan, std::string_view& rest, Samples& samples,
                        Scalars& scalars) const {
    const std::string_view count_word = TakeWord(rest);
    if (count_word.empty()) return Invalid("the line ends before its count");
    PS_ASSIGN_OR_RETURN(const uint64_t count, At("its count", ParseId(count_word)));
    if ((plan.use == Use::kLabel || plan.use == Use::kWeight) && count != 1) {
      return Invalid("it declares ", Counted(count, "value"), ", but must have one");
    }
    if (plan.use == Use::kDense && count != 0 && count != plan.declared.width) {
      return Invalid("it declares ", Counted(count, "value"), ", but its width is ",
                     plan.declared.width);
    }
    for (uint64_t i = 0; i < count; ++i) {
      const std::string_view word = TakeWord(rest);
      if (word.empty()) {
        return Invalid("it declares ", Counted(count, "value"), ", but the line ends after ", i);
      }
      PS_RETURN_IF_ERROR(ReadValue(plan, word, samples, scalars));
    }
    if (plan.use == Use::kSparse) samples.EndSlot();
    if (plan.use == Use::kDense && count == 0) {
      samples.dense.insert(samples.dense.end(), plan.declared.width, kNoValue);
    }
    return absl::OkStatus();
  }

  absl::Status ReadValue(const SlotPlan& plan, std::string_view word, Samples& samples,
                         Scalars& scalars) const {
    if (plan.use == Use::kSparse) {
      PS_ASSIGN_OR_RETURN(const uint64_t id, ParseId(word));
      samples.AddId(plan.hasher(id));
    } else if (plan.use == Use::kDense) {
      PS_ASSIGN_OR_RETURN(samples.dense.emplace_back(), ParseNumber(word, options_.decimal));
    } else if (plan.use == Use::kLabel) {
      PS_ASSIGN_OR_RETURN(scalars.label, ParseLabel(word, options_, samples));
    } else if (plan.use == Use::kWeight) {
      PS_ASSIGN_OR_RETURN(scalars.weight, ParseSampleWeight(word, options_.decimal));
    }
    return absl::OkStatus();
  }

  const FormatOptions options_;
  const std::vector<SlotPlan> plans_;
};

// Float slots are dense, unless they have another use.
absl::StatusOr<ColumnRoles> AssignRoles(const std::vector<std::string>& names,
                                        FormatOptions options) {
  std::vector<std::string> spoken_for = options.ignore;
  spoken_for.insert(spoken_for.end(), options.dense.begin(), options.dense.end());
  spoken_for.insert(spoken_for.end(), {options.label, options.weight});
  for (size_t i = 0; i < names.size(); ++i) {
    if (options.slots[i].is_float && std::ranges::count(spoken_for, names[i], CanonicalName) == 0) {
      options.dense.push_back(names[i]);
    }
  }
  return ColumnRoles::Assign(names, options, "slot");
}

size_t CountReadable(const Parser& parser, const std::vector<Record>& records) {
  return std::ranges::count_if(records, [&](const Record& record) {
    Samples scratch(0, 0);
    return parser.Parse(record.text, scratch).ok();
  });
}

}  // namespace

absl::StatusOr<std::unique_ptr<Parser>> MakeMultislotParser(const FormatOptions& options,
                                                            const RecordReader& reader) {
  std::vector<std::string> names;
  std::vector<SlotPlan> plans;
  for (const SlotDeclaration& slot : options.slots) {
    names.push_back(CanonicalName(slot.name));
    plans.push_back({slot});
  }
  PS_ASSIGN_OR_RETURN(const ColumnRoles roles, AssignRoles(names, options));
  const bool scoring = options.label_kind == LabelKind::kUnused;
  if (!scoring) plans[*roles.label].use = Use::kLabel;
  if (!scoring && roles.weight) plans[*roles.weight].use = Use::kWeight;

  // Features keep the order of the line, so that they can be stored as they are read.
  Schema schema;
  for (size_t i = 0; i < plans.size(); ++i) {
    const uint32_t width = plans[i].declared.width;
    if (std::ranges::count(roles.dense, i) > 0) {
      plans[i].use = Use::kDense;
      for (uint32_t k = 0; k < width; ++k) {
        schema.dense.push_back(width == 1 ? names[i] : absl::StrCat(names[i], "[", k, "]"));
      }
    } else if (std::ranges::count(roles.sparse, i) > 0) {
      plans[i].use = Use::kSparse;
      schema.slots.push_back(MakeSlot(names[i], "", options));
      plans[i].hasher = FeatureHasher(schema.slots.back().name_space);
    }
  }

  auto parser = std::make_unique<MultislotParser>(schema, options, plans);
  if (!scoring || !roles.label) return parser;
  // The counts make a line fit only one number of slots, which shows whether it has a label.
  plans.erase(plans.begin() + static_cast<ptrdiff_t>(*roles.label));
  auto unlabelled = std::make_unique<MultislotParser>(schema, options, plans);
  const std::vector<Record> first = reader.Peek({}, 30);
  return std::move(CountReadable(*unlabelled, first) > CountReadable(*parser, first) ? unlabelled
                                                                                     : parser);
}

}  // namespace parashard
