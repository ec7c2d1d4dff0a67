#include "worker/scoring/segments.h"

#include <algorithm>
#include <vector>

#include "absl/strings/strip.h"
#include "common/text.h"
#include "dataset/format/columns.h"
#include "dataset/format/id_text.h"

namespace parashard {
namespace {

// The inverse of Mix.
constexpr uint64_t Unmix(uint64_t x) {
  x = (x ^ (x >> 31) ^ (x >> 62)) * 0x319642b2d24d8ec3;
  x = (x ^ (x >> 27) ^ (x >> 54)) * 0x96de1b173f119089;
  return (x ^ (x >> 30) ^ (x >> 60)) - kGoldenRatio;
}
static_assert(Unmix(Mix(0x0123456789abcdef)) == 0x0123456789abcdef);

}  // namespace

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
      if (!slot.name_space.empty()) segments.hasher_.emplace(slot.name_space);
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
  // In a namespace, the key is Mix(id ^ seed), and so that of the id 0 gives the seed.
  return absl::StrCat(hasher_ ? Unmix(*key) ^ Unmix((*hasher_)(uint64_t{0})) : *key);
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
