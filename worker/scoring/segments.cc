#include "worker/scoring/segments.h"

#include <algorithm>
#include <vector>

#include "absl/strings/strip.h"
#include "common/text.h"
#include "dataset/format/columns.h"
#include "dataset/format/id_text.h"

namespace parashard {

absl::StatusOr<Segments> Segments::By(const std::string& column, const ModelCard& card,
                                      std::optional<size_t> group_slot, FormatOptions& format) {
  Segments segments(column, card, group_slot);
  if (TraitsOf(format.format).has_cells) {
    format.segment = column;
    segments.hasher_.emplace(column);
    return segments;
  }
  std::vector<std::string> names;
  for (const Slot& slot : card.schema.slots) {
    if (slot.name == CanonicalName(column)) {
      segments.slot_ = names.size();
      segments.hasher_.emplace(slot.name_space);
      return segments;
    }
    names.push_back(slot.name);
  }
  return Invalid("the model has no sparse slot ", Quoted(column), " for --by.",
                 DidYouMean(column, names));
}

std::string Segments::ValueOf(const Samples& samples, size_t row) const {
  if (!slot_) {
    std::string scratch;
    const std::string_view id =
        CanonicalId(samples.tag(row, samples.tag_count - 1), card_.spelling.rule, scratch);
    // Spellings that have one key, such as "7.0" and "7", are one segment.
    const std::string_view whole = absl::StripSuffix(id, ".0");
    return std::string((*hasher_)(whole) == (*hasher_)(id) ? whole : id);
  }
  const std::optional<Key> key = samples.first_id(row, *slot_);
  if (!key) return "";
  return absl::StrCat(hasher_->IdOf(*key));
}

absl::Status Segments::Add(const Samples& samples, size_t row, std::span<const float> outputs) {
  // These take 256 KiB for each segment.
  constexpr size_t kBins = 1 << 14;
  segments_.try_emplace(ValueOf(samples, row), card_.spec, group_slot_, kBins)
      .first->second.AddRow(samples, row, outputs);
  if (segments_.size() <= kMaxCount) return absl::OkStatus();
  return Invalid("--by takes a column with up to ", WithCommas(kMaxCount), " values, but ",
                 Quoted(column_), " has more");
}

std::map<std::string, Scores> Segments::Finish() {
  std::map<std::string, Scores> scores;
  while (!segments_.empty()) {
    auto segment = segments_.extract(segments_.begin());
    scores.emplace(std::move(segment.key()), segment.mapped().FinishAlone());
  }
  return scores;
}

}  // namespace parashard
