#include "worker/config/transform_section.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "common/text.h"
#include "dataset/format/columns.h"

namespace parashard {
namespace {

std::optional<TransformSettings::OfColumn> ReadBuckets(Section& column) {
  if (!column.IsList("buckets")) {
    const std::optional<int64_t> count = column.Integer("buckets", 0, Buckets::kMaxCount);
    return count ? std::optional(TransformSettings::OfColumn{static_cast<uint32_t>(*count)})
                 : std::nullopt;
  }
  const std::vector<double> given = column.Numbers("buckets").value_or(std::vector<double>());
  const std::vector<float> edges(given.begin(), given.end());
  if (edges.size() >= Buckets::kMaxCount ||
      !std::ranges::all_of(edges, [](float edge) { return std::isfinite(edge); }) ||
      std::ranges::adjacent_find(edges, std::greater_equal()) != edges.end()) {
    column.Reject("buckets", absl::StrCat("must list fewer than ", WithCommas(Buckets::kMaxCount),
                                          " edges, each larger than the one before"));
  }
  return TransformSettings::OfColumn{.edges = edges};
}

}  // namespace

TransformSettings ReadTransforms(Section& data) {
  TransformSettings settings{.has_default_buckets = data.Boolean("buckets").value_or(true)};
  Section columns = data.Child("column");
  for (const std::string& name : columns.Keys()) {
    Section column = columns.Child(name);
    if (const auto buckets = ReadBuckets(column)) settings.buckets[CanonicalName(name)] = *buckets;
  }
  std::set<std::set<std::string>> seen;
  std::vector<Cross> crosses = data.TextLists("crosses").value_or(std::vector<Cross>());
  for (Cross& cross : crosses) {
    std::ranges::transform(cross, cross.begin(), CanonicalName);
    const std::set<std::string> distinct(cross.begin(), cross.end());
    if (distinct.size() < cross.size() || cross.size() < 2 || cross.size() > kMaxCrossed) {
      data.Reject("crosses", absl::StrCat("must hold lists of 2 to ", kMaxCrossed,
                                          " different columns, as in [[\"user\", \"genre\"]]"));
    }
    if (seen.insert(distinct).second) settings.crosses.push_back(cross);
  }
  return settings;
}

}  // namespace parashard
