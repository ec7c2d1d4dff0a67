#include "dataset/format/slots/multislot.h"

#include <algorithm>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "common/text.h"
#include "dataset/format/columns.h"
#include "dataset/format/omissions.h"
#include "dataset/format/slots/digits.h"
#include "dataset/format/slots/slot_values.h"

namespace parashard {
namespace {

using Plan = SlotPlans::Plan;

class MultislotParser final : public Parser {
 public:
  MultislotParser(Layout layout, FormatOptions options, std::vector<Plan> plans)
      : Parser(std::move(layout)), options_(std::move(options)), plans_(std::move(plans)) {}

  absl::Status Parse(std::string_view record, Samples& samples) const override {
    SlotValues values(options_, samples);
    for (const Plan& plan : plans_) {
      if (ReadShortSlot(plan, record, values)) continue;
      const absl::Status read = ReadSlot(plan, record, values);
      if (!read.ok()) return At("slot " + Quoted(plan.declared.name), read);
    }
    if (!Trim(record).empty()) {
      return Invalid("the line goes on after the last slot, ", Quoted(plans_.back().declared.name),
                     ", with ", Quoted(Trim(record)));
    }
    values.EndSample();
    return absl::OkStatus();
  }

 private:
  // The fast path for a slot that is empty or has one integer. For any other, returns false and
  // consumes nothing.
  static bool ReadShortSlot(const Plan& plan, std::string_view& rest, SlotValues& values) {
    if (rest.starts_with(" 0 ")) {
      if (!values.TryAddEmpty(plan)) return false;
      rest.remove_prefix(2);
      return true;
    }
    if (!rest.starts_with(" 1")) return false;
    std::string_view after = rest.substr(2);
    const std::optional<uint64_t> number = TakeDigits(after);
    if (!number || !values.TryAddSingle(plan, *number)) return false;
    rest = after;
    return true;
  }

  static absl::Status ReadSlot(const Plan& plan, std::string_view& rest, SlotValues& values) {
    const std::string_view count_word = TakeWord(rest);
    if (count_word.empty()) return Invalid("the line ends before its count");
    const absl::StatusOr<uint64_t> count = ParseId(count_word);
    if (!count.ok()) return At("its count", count.status());
    PS_RETURN_IF_ERROR(values.Begin(plan, *count));
    for (uint64_t i = 0; i < *count; ++i) {
      const std::string_view word = TakeWord(rest);
      if (word.empty()) {
        return Invalid("it declares ", Counted(*count, "value"), ", but the line ends after ", i);
      }
      PS_RETURN_IF_ERROR(values.Add(plan, word));
    }
    values.End(plan);
    return absl::OkStatus();
  }

  const FormatOptions options_;
  const std::vector<Plan> plans_;
};

size_t CountReadable(const Parser& parser, const std::vector<Record>& records) {
  return std::ranges::count_if(records, [&](const Record& record) {
    Samples scratch(0, 0);
    return parser.Parse(record.text, scratch).ok();
  });
}

// Whether the label or the weight, wherever `plans` put it, has a value that could be one.
bool HasLikelyValues(std::span<const Plan> plans, std::string_view line,
                     const FormatOptions& options) {
  for (const Plan& plan : plans) {
    const std::string name = CanonicalName(plan.declared.name);
    const uint64_t count = ParseId(TakeWord(line)).value_or(0);
    const bool is_single =
        name == CanonicalName(options.label) || name == CanonicalName(options.weight);
    if (is_single && count > 1) return false;
    for (uint64_t i = 0; i < count && !line.empty(); ++i) {
      if (!CouldBeIn(name, TakeWord(line), options)) return false;
    }
  }
  return true;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Parser>> MakeMultislotParser(const FormatOptions& options,
                                                            const RecordReader& reader) {
  PS_ASSIGN_OR_RETURN(const SlotPlans declared, SlotPlans::Make(options));
  std::vector<Plan> plans;
  const auto use = options.keeps_tags ? SlotPlans::Use::kTag : SlotPlans::Use::kSkip;
  if (options.parse_ins_id) plans.push_back({{"ins_id"}, use});
  if (options.parse_content) plans.push_back({{"content"}, use});
  const size_t tags = plans.size();
  plans.insert(plans.end(), declared.slots.begin(), declared.slots.end());

  const Parser::Layout layout{.schema = declared.schema,
                              .tag_count = options.keeps_tags ? tags : 0};
  const std::vector<std::vector<std::string>> omissions = AllowedOmissions(options);
  if (omissions.size() == 1) return std::make_unique<MultislotParser>(layout, options, plans);
  // The counts make a line fit only one number of slots, which shows how many it leaves out.
  const std::vector<Record> first = reader.Peek({}, 30);
  struct Candidate {
    std::vector<Plan> plans;
    size_t readable;
    bool is_likely;
  };
  std::vector<Candidate> candidates;
  for (const std::vector<std::string>& omitted : omissions) {
    std::vector<Plan> kept = plans;
    const auto is_omitted = [&](const Plan& plan) {
      return std::ranges::count(omitted, CanonicalName(plan.declared.name)) > 0;
    };
    kept.erase(std::remove_if(kept.begin() + static_cast<ptrdiff_t>(tags), kept.end(), is_omitted),
               kept.end());
    const bool is_likely = std::ranges::all_of(
        first, [&](const Record& record) { return HasLikelyValues(kept, record.text, options); });
    candidates.push_back(
        {kept, CountReadable(MultislotParser(layout, options, kept), first), is_likely});
  }
  const auto score = [](const Candidate& one) { return std::pair(one.readable, one.is_likely); };
  const Candidate& best = *std::ranges::max_element(candidates, {}, score);
  std::vector<std::string> names;
  names.reserve(options.slots.size());
  for (const SlotDeclaration& slot : options.slots) names.push_back(CanonicalName(slot.name));
  if (best.readable > 0 && std::ranges::count(candidates, score(best), score) > 1 &&
      OmissionMovesFeatures(names, options)) {
    return LacksLabelOrWeight(options, "List its own slots with --set data.slots=[...].");
  }
  return std::make_unique<MultislotParser>(layout, options, best.plans);
}

}  // namespace parashard
