#include "worker/evaluate/partition_stats.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace parashard {

Estimate Estimate::OfShare(double hits, double count, double z) {
  if (count == 0) return {};
  const double center = hits + z * z / 2;
  const double margin = z * std::sqrt(hits * (count - hits) / count + z * z / 4);
  const double whole = count + z * z;
  return Between((center - margin) / whole, hits / count, (center + margin) / whole);
}

Estimate Estimate::OfCount(double count, double z) {
  const double center = count + z * z / 2;
  const double margin = z * std::sqrt(count + z * z / 4);
  return Between(std::max(center - margin, 0.0), count, center + margin);
}

std::string DescribeFindings(const std::vector<Finding>& findings) {
  constexpr size_t kMostShown = 4;
  std::string text;
  for (size_t i = 0; i < std::min(findings.size(), kMostShown); ++i)
    absl::StrAppend(&text, i > 0 ? "; " : "", findings[i].text);
  if (findings.size() > kMostShown)
    absl::StrAppend(&text, "; and ", findings.size() - kMostShown, " more");
  return text;
}

bool RanksFarWorse(const Estimate& now, const Estimate& usual) {
  return now.high < (usual.low + 0.5) / 2 && now.high < usual.low - 0.03;
}

}  // namespace parashard
