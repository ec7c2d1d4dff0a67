#include "table/values.h"

#include <array>
#include <cmath>
#include <limits>
#include <string>

#include "common/text.h"
#include "table/optimizer/kernels.h"

namespace parashard {
namespace {

const char* Noun(ValueKind kind) {
  return std::array{"gradient", "weight", "change"}[static_cast<size_t>(kind)];
}

}  // namespace

float LargestValue(const TableSpec& spec, ValueKind kind) {
  constexpr float kLargestToSquare = 1e15F;
  const bool squares = kind == ValueKind::kGradients && spec.optimizer.kind != OptimizerKind::kSgd;
  return squares ? kLargestToSquare : std::numeric_limits<float>::max();
}

absl::Status CheckShape(const TableSpec& spec, ValueKind kind, size_t keys, size_t values) {
  if (values == keys * spec.dim) return absl::OkStatus();
  return Invalid("table ", Quoted(spec.name), " has dim ", spec.dim, ", so for ",
                 Counted(keys, "key"), " it needs ", Counted(keys * spec.dim, Noun(kind)), ", not ",
                 WithCommas(values));
}

absl::Status CheckValues(const TableSpec& spec, ValueKind kind, std::span<const Key> keys,
                         std::span<const float> values) {
  PS_RETURN_IF_ERROR(CheckShape(spec, kind, keys.size(), values.size()));
  const size_t bad = FindOutOfRange(values, LargestValue(spec, kind));
  if (bad == values.size()) return absl::OkStatus();

  const Key key = keys[bad / spec.dim];
  const std::string where = spec.is_dense()
                                ? absl::StrCat("element ", key * spec.dim + bad % spec.dim)
                                : absl::StrCat("key ", key, ", column ", bad % spec.dim, ",");
  // Training tells divergence from other errors by this code, which also crosses the network.
  return absl::OutOfRangeError(absl::StrCat(
      "table ", Quoted(spec.name), ": the ", Noun(kind), " of ", where, " is ",
      std::isnan(values[bad]) ? "NaN" : absl::StrCat(values[bad]),
      std::isfinite(values[bad]) ? ", which would overflow the optimizer's state" : ""));
}

absl::Status CheckCounts(const TableSpec& spec, std::span<const Key> keys,
                         std::span<const Counts> counts) {
  if (!counts.empty() && counts.size() != keys.size()) {
    return Invalid("table ", Quoted(spec.name), ": there are ", Counted(keys.size(), "key"),
                   ", but shows and clicks for ", WithCommas(counts.size()));
  }
  constexpr float kMaxShows = 1e15F;
  // With no branch, so that counting them vectorizes.
  const auto is_sound = [](const Counts& one) {
    return int{one.clicks >= 0} * int{one.clicks <= one.shows} * int{one.shows <= kMaxShows};
  };
  size_t sound = 0;
  for (const Counts& one : counts) sound += is_sound(one);
  for (size_t i = 0; sound < counts.size() && i < counts.size(); ++i) {
    if (is_sound(counts[i]) == 1) continue;
    const auto [shows, clicks] = counts[i];
    return Invalid("table ", Quoted(spec.name), ": key ", keys[i], " has ", shows, " shows and ",
                   clicks, " clicks. Clicks must be from 0 to the shows, and those at most 1e15.");
  }
  return absl::OkStatus();
}

}  // namespace parashard
