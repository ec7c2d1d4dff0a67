#include "dataset/features/raw_rows.h"

#include <cmath>
#include <numeric>

#include "absl/strings/strip.h"
#include "common/text.h"
#include "dataset/format/csv/cell_ids.h"
#include "dataset/format/fields.h"

namespace parashard {
namespace {

struct SlotReader {
  absl::Status Add(std::string_view text, float weight, Samples& samples) const {
    if (text.empty()) return absl::OkStatus();
    if (TraitsOf(format).has_cells && (std::isnan(weight) || cells.reads_times()))
      return cells.Add(text, samples);
    if (std::isnan(weight)) weight = 1;
    if (!std::isfinite(weight)) return Invalid("the weight of ", Quoted(text), " is not finite");
    if (TraitsOf(format).has_cells) {
      cells.AddId(text, weight, samples);
    } else if (weight != 0) {
      PS_ASSIGN_OR_RETURN(const Key key, KeyOfId(text, hasher, format, rule));
      samples.AddId(key, weight);
    }
    return absl::OkStatus();
  }

  Format format;
  SpellingRule rule;
  CellIds cells;
  FeatureHasher hasher;
};

absl::StatusOr<float> ReadDense(const std::variant<double, std::string_view>& cell, Format format,
                                Spelling spelling) {
  if (const double* number = std::get_if<double>(&cell)) {
    if (!std::isinf(static_cast<float>(*number))) return static_cast<float>(*number);
    return Invalid(Quoted(absl::StrCat(*number)), " is not a finite 32-bit number");
  }
  const std::string_view text = Trim(std::get<std::string_view>(cell));
  if (TraitsOf(format).has_cells && spelling.rule != SpellingRule::kVerbatim && !spelling.decimal &&
      IsAmbiguousNumber(text)) {
    return Invalid(Quoted(text),
                   " could be a fraction or a whole number, and the model has been "
                   "trained only on whole numbers. Give it as a number");
  }
  return ParseDense(text, MarkIfAmbiguous(text, spelling.decimal));
}

}  // namespace

absl::StatusOr<Key> KeyOfId(std::string_view text, const FeatureHasher& hasher, Format format,
                            SpellingRule rule) {
  std::string scratch;
  text = CanonicalId(text, rule, scratch);
  if (TraitsOf(format).has_cells) return hasher(text);
  // pandas makes floats of whole numbers once a column has a gap.
  PS_ASSIGN_OR_RETURN(const uint64_t id, ParseId(absl::StripSuffix(text, ".0")));
  return hasher(id);
}

absl::StatusOr<Samples> RawRows::Parse(const Schema& schema, Format format,
                                       Spelling spelling) const {
  Samples samples(schema.dense.size(), schema.slots.size());
  if (dense.size() != size * samples.dense_count || counts.size() != size * samples.slot_count ||
      std::reduce(counts.begin(), counts.end(), size_t{0}) != ids.size() ||
      weights.size() != ids.size()) {
    return Invalid("the rows do not have the model's columns");
  }
  samples.dense.reserve(dense.size());
  samples.offsets.reserve(counts.size() + 1);
  samples.ids.reserve(ids.size());
  std::vector<SlotReader> readers;
  readers.reserve(schema.slots.size());
  for (const Slot& slot : schema.slots) {
    readers.push_back(
        {format, spelling.rule, CellIds(slot, spelling), FeatureHasher(slot.name_space)});
  }
  for (size_t row = 0, id = 0; row < size; ++row) {
    const auto in = [&](const std::string& column, const absl::Status& error) {
      return At(absl::StrCat("row ", first_row + row, ", column ", Quoted(column)), error);
    };
    for (const std::string& column : schema.dense) {
      const absl::StatusOr<float> value = ReadDense(dense[samples.dense.size()], format, spelling);
      if (!value.ok() && !schema.HasSlot(column)) return in(column, value.status());
      samples.dense.push_back(value.value_or(kNoValue));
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
