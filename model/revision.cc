#include "model/revision.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/text.h"
#include "model/carry_over.h"

namespace parashard {
namespace {

std::set<std::string> NamesIn(const Schema& schema) {
  std::set<std::string> names;
  for (const DenseSlot& slot : schema.DenseSlots()) names.insert(slot.name);
  for (const Slot& slot : schema.slots) names.insert(slot.name);
  return names;
}

std::vector<std::string> OnlyIn(const std::set<std::string>& these,
                                const std::set<std::string>& those) {
  std::vector<std::string> quoted;
  for (const std::string& name : these) {
    if (!those.contains(name)) quoted.push_back(Quoted(name));
  }
  return quoted;
}

DenseScaler ReviseScaler(const ModelCard& old, const ModelCard& fitted) {
  DenseScaler scaler = fitted.scaler;
  // A model that was begun in format 1 has no ranges.
  if (old.scaler.lows.size() < old.scaler.means.size()) scaler.lows = scaler.highs = {};
  for (size_t i = 0; i < fitted.schema.dense.size(); ++i) {
    const std::optional<size_t> was = FindDense(old.schema, fitted.schema.dense[i]);
    if (!was) continue;
    scaler.means[i] = old.scaler.means[*was];
    scaler.deviations[i] = old.scaler.deviations[*was];
    if (scaler.lows.empty()) continue;
    scaler.lows[i] = old.scaler.lows[*was];
    scaler.highs[i] = old.scaler.highs[*was];
  }
  return scaler;
}

WeightScaler ReviseWeightScaler(const ModelCard& old, const ModelCard& fitted) {
  WeightScaler scaler;
  for (const auto& [id, rule] : fitted.weight_scaler->rules) {
    if (!old.schema.HasSlot(fitted.schema.slots[id.first].name)) scaler.rules[id] = rule;
  }
  for (const auto& [id, rule] : old.weight_scaler->rules) {
    if (id.first >= old.schema.slots.size()) continue;
    if (const auto slot = FindSlot(fitted.schema, old.schema.slots[id.first].name))
      scaler.rules[{*slot, id.second}] = rule;
  }
  return scaler;
}

Transforms ReviseTransforms(const ModelCard& old, const ModelCard& fitted,
                            const TransformSettings& settings) {
  Transforms transforms{.crosses = fitted.transforms.crosses};
  for (const Buckets& fresh : fitted.transforms.buckets) {
    const Buckets* before = old.transforms.FindBuckets(fresh.column);
    const auto asked = settings.buckets.find(fresh.column);
    const bool stays = asked != settings.buckets.end()
                           ? AreAsAsked(before, asked->second)
                           : FindDense(old.schema, fresh.column).has_value();
    if (!stays || before != nullptr) transforms.buckets.push_back(stays ? *before : fresh);
  }
  return transforms;
}

}  // namespace

absl::StatusOr<ModelCard> Revise(const ModelCard& old, const ModelCard& fitted,
                                 const TransformSettings& settings) {
  const std::set<std::string> names = NamesIn(fitted.schema);
  if (OnlyIn(names, NamesIn(old.schema)).size() == names.size())
    return Invalid(fitted.schema.DifferenceFrom(old.schema).value_or(""),
                   ", and no column in common");
  for (const Slot& slot : fitted.schema.slots) {
    // Its ids would lose their rows.
    if (const auto was = FindSlot(old.schema, slot.name);
        was && old.schema.slots[*was].name_space != slot.name_space)
      return Invalid(
          Schema{.slots = {slot}}.DifferenceFrom({.slots = {old.schema.slots[*was]}}).value_or(""));
  }
  ModelCard card = old;
  ++card.revision;
  card.schema = fitted.schema;
  card.scaler = ReviseScaler(old, fitted);
  if (old.weight_scaler) card.weight_scaler = ReviseWeightScaler(old, fitted);
  card.transforms = ReviseTransforms(old, fitted, settings);
  if (const absl::Status fits = card.transforms.CheckFits(card.schema); !fits.ok())
    return Invalid("has a cross that the model cannot make: ", fits.message(),
                   " A column of the model gets buckets from data.column.NAME.buckets.");
  return card;
}

std::string DescribeRevision(const ModelCard& old, const ModelCard& revised) {
  const std::set<std::string> before = NamesIn(old.Inputs());
  const std::set<std::string> after = NamesIn(revised.Inputs());
  std::vector<std::string> changes;
  if (const auto added = OnlyIn(after, before); !added.empty())
    changes.push_back("adds " + Listed(added));
  if (const auto gone = OnlyIn(before, after); !gone.empty())
    changes.push_back("drops " + Listed(gone));
  return changes.empty() ? "takes the job's settings for its columns"
                         : absl::StrJoin(changes, ", and ");
}

}  // namespace parashard
