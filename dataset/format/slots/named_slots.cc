#include "dataset/format/slots/named_slots.h"

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "common/text.h"
#include "dataset/format/columns.h"
#include "dataset/format/slots/slot_values.h"

namespace parashard {
namespace {

using Plan = SlotPlans::Plan;
using Use = SlotPlans::Use;

// No name in a file has a space.
constexpr char kFfmLabel[] = "the label";

class NamedSlotParser final : public Parser {
 public:
  NamedSlotParser(Layout layout, FormatOptions options, SlotPlans plans)
      : Parser(std::move(layout)), options_(std::move(options)), plans_(std::move(plans)) {
    for (const Plan& plan : plans_.slots)
      slot_indexes_.emplace(CanonicalName(plan.declared.name), slot_indexes_.size());
  }

  absl::Status Parse(std::string_view record, Samples& samples) const override {
    Values found;
    PS_RETURN_IF_ERROR(Collect(record, found));
    if (!std::ranges::is_sorted(found, {}, &Value::slot))
      std::ranges::stable_sort(found, {}, &Value::slot);
    SlotValues values(options_, samples);
    const Value* next = found.data();
    for (size_t slot = 0; slot < plans_.slots.size(); ++slot) {
      const Value* first = next;
      while (next < found.data() + found.size() && next->slot == slot) ++next;
      const Plan& plan = plans_.slots[slot];
      const absl::Status read = ReadSlot(plan, {first, next}, values, samples);
      if (read.ok()) continue;
      if (plan.declared.name == kFfmLabel) return At(kFfmLabel, read);
      return Invalid(
          is_ffm() ? "field " : "slot ", Quoted(plan.declared.name), ": ", read.message(),
          !is_ffm() && plan.use == Use::kSparse ? ". A slot of numbers belongs in data.dense" : "");
    }
    values.EndSample();
    return absl::OkStatus();
  }

 private:
  struct Value {
    size_t slot;
    std::string_view text;
  };
  using Values = absl::InlinedVector<Value, 64>;

  bool is_ffm() const { return options_.format == Format::kLibffm; }

  absl::Status Collect(std::string_view record, Values& found) const {
    std::string_view word = TakeWord(record);
    if (is_ffm() && word.find(':') == word.npos) {
      found.push_back({*plans_.label, word});
      word = TakeWord(record);
    }
    for (; !word.empty(); word = TakeWord(record)) {
      const size_t colon = word.find(':');
      if (colon == word.npos || colon == 0) {
        return Invalid(Quoted(word), " is not ", is_ffm() ? "FIELD:INDEX:VALUE" : "NAME:VALUE");
      }
      auto index = slot_indexes_.find(word.substr(0, colon));
      if (index == slot_indexes_.end())
        index = slot_indexes_.find(CanonicalName(word.substr(0, colon)));
      if (index != slot_indexes_.end()) found.push_back({index->second, word.substr(colon + 1)});
    }
    return absl::OkStatus();
  }

  absl::Status ReadSlot(const Plan& plan, std::span<const Value> found, SlotValues& values,
                        Samples& samples) const {
    if (found.empty() && plan.use == Use::kWeight && options_.is_test) return absl::OkStatus();
    PS_RETURN_IF_ERROR(values.Begin(plan, found.size()));
    for (const Value& value : found) {
      PS_RETURN_IF_ERROR(is_ffm() && plan.use == Use::kSparse
                             ? AddWeighted(plan, value.text, samples)
                             : values.Add(plan, value.text));
    }
    values.End(plan);
    return absl::OkStatus();
  }

  absl::Status AddWeighted(const Plan& plan, std::string_view text, Samples& samples) const {
    absl::Status added = AddWeightedId(text, plan.hasher, options_.decimal, samples);
    if (added.ok() || text.find(':') != text.npos) return added;
    return Invalid(added.message(), ". Is this libsvm data?");
  }

  const FormatOptions options_;
  const SlotPlans plans_;
  absl::flat_hash_map<std::string, size_t> slot_indexes_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Parser>> MakeNamedSlotParser(FormatOptions options) {
  if (options.format == Format::kLibffm) options.label = kFfmLabel;
  // A line that lacks one of these is refused, so a misspelt name is still caught.
  for (const std::string& name : {options.label, options.weight, options.ins_id}) {
    const auto matches = [&](const SlotDeclaration& slot) {
      return CanonicalName(slot.name) == CanonicalName(name);
    };
    if (!name.empty() && std::ranges::none_of(options.slots, matches))
      options.slots.insert(options.slots.begin(), {name});
  }
  PS_ASSIGN_OR_RETURN(SlotPlans plans, SlotPlans::Make(options));
  Parser::Layout layout{.schema = plans.schema,
                        .tag_count = options.keeps_tags && !options.ins_id.empty() ? 1U : 0U};
  return std::make_unique<NamedSlotParser>(std::move(layout), std::move(options), std::move(plans));
}

}  // namespace parashard
