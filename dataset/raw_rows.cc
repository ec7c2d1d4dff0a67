#include "dataset/raw_rows.h"

#include <cmath>
#include <numeric>

#include "absl/strings/strip.h"
#include "common/text.h"
#include "dataset/format/cell_ids.h"
#include "dataset/format/fields.h"

namespace parashard {
namespace {

struct SlotReader {
  absl::Status Add(std::string_view text, float weight, Samples& samples) const {
    if (text.empty()) return absl::OkStatus();
    if (has_texts && std::isnan(weight)) return cells.Add(text, samples);
    if (std::isnan(weight)) weight = 1;
    if (!std::isfinite(weight)) return Invalid("the weight of ", Quoted(text), " is not finite");
    if (has_texts) {
      samples.AddId(hasher(text), weight);
    } else if (weight != 0) {
      // pandas makes floats of whole numbers once a column has a gap.
      PS_ASSIGN_OR_RETURN(const uint64_t id, ParseId(absl::StripSuffix(text, ".0")));
      samples.AddId(hasher(id), weight);
    }
    return absl::OkStatus();
  }

  bool has_texts;
  CellIds cells;
  FeatureHasher hasher;
};

}  // namespace

absl::StatusOr<Samples> RawRows::Parse(const Schema& schema, Format format) const {
  Samples samples(schema.dense.size(), schema.slots.size());
  if (dense.size() != size * samples.dense_count || counts.size() != size * samples.slot_count ||
      std::reduce(counts.begin(), counts.end(), size_t{0}) != ids.size() ||
      weights.size() != ids.size()) {
    return Invalid("the rows do not have the model's columns");
  }
  std::vector<SlotReader> readers;
  readers.reserve(schema.slots.size());
  for (const Slot& slot : schema.slots) {
    readers.push_back(
        {HasCells(format), CellIds(slot, std::nullopt), FeatureHasher(slot.name_space)});
  }
  for (size_t row = 0, id = 0; row < size; ++row) {
    const auto in = [&](const std::string& column, const absl::Status& error) {
      return At(absl::StrCat("row ", row, ", column ", Quoted(column)), error);
    };
    for (const std::string& column : schema.dense) {
      const absl::StatusOr<float> value =
          ParseDense(Trim(dense[samples.dense.size()]), std::nullopt);
      if (!value.ok()) return in(column, value.status());
      samples.dense.push_back(*value);
    }
    for (size_t slot = 0; slot < readers.size(); ++slot) {
      for (const size_t end = id + counts[row * readers.size() + slot]; id < end; ++id) {
        const absl::Status added = readers[slot].Add(Trim(ids[id]), weights[id], samples);
        if (!added.ok()) return in(schema.slots[slot].name, added);
      }
      samples.EndSlot();
    }
    samples.EndSample(0, 1);
  }
  return samples;
}

}  // namespace parashard
