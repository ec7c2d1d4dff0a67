#include "dataset/features/transforms.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/text.h"

namespace parashard {
namespace {

// Adds an id for each combination of the ids in `slots` of the open sample, whose first offset is
// at `cell`.
void AddCombinations(std::span<const size_t> slots, size_t cell, Key key, float weight,
                     uint32_t most, Samples& samples) {
  if (slots.empty()) return samples.AddId(key, weight);
  const uint32_t begin = samples.offsets[cell + slots[0]];
  const uint32_t end = samples.offsets[cell + slots[0] + 1];
  for (uint32_t id = end - std::min(end - begin, most); id < end; ++id) {
    AddCombinations(slots.subspan(1), cell, Combine(key, samples.ids[id]),
                    weight * samples.id_weight(id), most, samples);
  }
}

}  // namespace

std::string SlotNameOf(const Cross& cross) { return absl::StrJoin(cross, "*"); }

absl::StatusOr<Transforms> PlanTransforms(const TransformSettings& settings, const Schema& read) {
  Transforms transforms{.crosses = settings.crosses};
  for (const auto& [column, asked] : settings.buckets)
    transforms.buckets.push_back({.column = column, .edges = asked.edges, .count = asked.count});
  // Even a column that is to have none must exist.
  PS_RETURN_IF_ERROR(Transforms{transforms.buckets}.CheckFits(read));
  std::erase_if(transforms.buckets,
                [](const Buckets& one) { return one.edges.empty() && one.count == 0; });
  for (const auto& [column, width] : read.DenseSlots()) {
    if (settings.has_default_buckets && width == 1 && !settings.buckets.contains(column))
      transforms.buckets.push_back({column});
  }
  std::ranges::sort(transforms.buckets, {}, &Buckets::column);
  PS_RETURN_IF_ERROR(transforms.CheckFits(read));
  return transforms;
}

bool AreAsAsked(const Buckets* buckets, const TransformSettings::OfColumn& settings) {
  if (buckets == nullptr) return settings.count == 0 && settings.edges.empty();
  if (settings.count > 0) return buckets->count == settings.count;
  return !settings.edges.empty() && !buckets->interpolates && buckets->count == 0 &&
         buckets->edges == settings.edges;
}

const Buckets* Transforms::FindBuckets(const std::string& column) const {
  const auto found = std::ranges::find(buckets, column, &Buckets::column);
  return found == buckets.end() ? nullptr : &*found;
}

// A column that is both sparse and dense holds amounts, so its buckets come first.
std::vector<size_t> Transforms::SlotsOf(const Cross& cross, const Schema& read) const {
  std::vector<size_t> slots;
  for (const std::string& column : cross) {
    const Buckets* found = FindBuckets(column);
    slots.push_back(found != nullptr
                        ? read.slots.size() + (found - buckets.data())
                        : std::ranges::find(read.slots, column, &Slot::name) - read.slots.begin());
  }
  return slots;
}

absl::Status Transforms::CheckFits(const Schema& read) const {
  for (const Buckets& one : buckets) {
    if (std::ranges::count(read.dense, one.column) > 0) continue;
    return Invalid("data.column.", one.column, ".buckets needs a column of data.dense, and ",
                   Quoted(one.column), " is none.", DidYouMean(one.column, read.dense));
  }
  std::vector<std::string> names;
  names.reserve(read.slots.size() + buckets.size());
  for (const Slot& slot : read.slots) names.push_back(slot.name);
  for (const Buckets& one : buckets) names.push_back(one.column);
  for (const Cross& cross : crosses) {
    if (cross.size() < 2 || cross.size() > kMaxCrossed)
      return Invalid("a cross must have from 2 to ", kMaxCrossed, " columns");
    for (const std::string& column : cross) {
      if (std::ranges::count(names, column) > 0) continue;
      return Invalid("data.crosses needs sparse columns, or dense ones with buckets, and ",
                     Quoted(column), " is neither.", DidYouMean(column, names));
    }
  }
  return absl::OkStatus();
}

bool Transforms::Follows(const TransformSettings& settings) const {
  const auto is_allowed = [&](const Buckets& one) {
    return settings.has_default_buckets || settings.buckets.contains(one.column);
  };
  return crosses == settings.crosses && std::ranges::all_of(buckets, is_allowed) &&
         std::ranges::all_of(settings.buckets, [&](const auto& entry) {
           return AreAsAsked(FindBuckets(entry.first), entry.second);
         });
}

Schema Transforms::Inputs(const Schema& read) const {
  Schema inputs = read;
  for (const Buckets& one : buckets)
    inputs.slots.push_back(
        {.name = one.slot_name(), .name_space = one.slot_name(), .scale = one.scale});
  for (const Cross& cross : crosses) {
    const std::string name = SlotNameOf(cross);
    const bool mean = std::ranges::any_of(SlotsOf(cross, read),
                                          [&](size_t slot) { return inputs.slots[slot].mean; });
    inputs.slots.push_back({name, name, mean});
  }
  return inputs;
}

void Transforms::Apply(const Schema& read, Samples& samples) const {
  if (buckets.empty() && crosses.empty() && std::ranges::none_of(read.slots, &Slot::last)) return;
  std::vector<size_t> columns;
  std::vector<FeatureHasher> hashers;
  for (const Buckets& one : buckets) {
    columns.push_back(std::ranges::find(read.dense, one.column) - read.dense.begin());
    hashers.emplace_back(one.slot_name());
  }
  std::vector<std::pair<Key, std::vector<size_t>>> crossed;
  crossed.reserve(crosses.size());
  for (const Cross& cross : crosses)
    crossed.emplace_back(HashBytes(SlotNameOf(cross)), SlotsOf(cross, read));

  const size_t derived = buckets.size() + crosses.size();
  Samples made(0, samples.slot_count + derived);
  made.offsets.reserve(samples.size() * made.slot_count + 1);
  made.ids.reserve(samples.ids.size() + samples.size() * derived);
  for (size_t row = 0; row < samples.size(); ++row) {
    const uint32_t* bounds = &samples.offsets[row * samples.slot_count];
    for (const Slot& slot : read.slots) {
      const uint32_t count = bounds[1] - bounds[0];
      for (uint32_t id = bounds[1] - (slot.last > 0 ? std::min(count, slot.last) : count);
           id < bounds[1]; ++id)
        made.AddId(samples.ids[id], samples.id_weight(id));
      made.EndSlot();
      ++bounds;
    }
    for (size_t i = 0; i < buckets.size(); ++i) {
      buckets[i].AddIds(samples.dense[row * samples.dense_count + columns[i]], hashers[i], made);
      made.EndSlot();
    }
    for (const auto& [seed, slots] : crossed) {
      AddCombinations(slots, row * made.slot_count, seed, 1, kMaxCrossedIds[slots.size()], made);
      made.EndSlot();
    }
  }
  made.ShrinkToFit();
  samples.slot_count = made.slot_count;
  samples.offsets = std::move(made.offsets);
  samples.ids = std::move(made.ids);
  samples.id_weights = std::move(made.id_weights);
}

}  // namespace parashard
