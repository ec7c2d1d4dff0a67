#include "dataset/format/omissions.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "common/text.h"
#include "dataset/format/columns.h"
#include "dataset/format/fields.h"

namespace parashard {

std::vector<std::vector<std::string>> AllowedOmissions(const FormatOptions& options) {
  std::vector<std::vector<std::string>> omissions(1);
  const auto allow = [&](const std::string& name) {
    for (size_t i = 0, count = omissions.size(); i < count && !name.empty(); ++i) {
      std::vector<std::string> more = omissions[i];
      more.push_back(CanonicalName(name));
      omissions.push_back(std::move(more));
    }
  };
  if (options.label_kind == LabelKind::kUnused) allow(options.label);
  // Several labels are left out together.
  for (size_t i = 0; omissions.size() > 1 && i < options.more_labels.size(); ++i)
    omissions[1].push_back(CanonicalName(options.more_labels[i]));
  if (!options.is_for_training()) allow(options.weight);
  return omissions;
}

bool OmissionMovesFeatures(const std::vector<std::string>& names, const FormatOptions& options) {
  if (options.label_kind != LabelKind::kUnused || options.weight.empty()) return false;
  const auto label = std::ranges::find(names, CanonicalName(options.label));
  const auto weight = std::ranges::find(names, CanonicalName(options.weight));
  return label != names.end() && weight != names.end() && std::abs(label - weight) > 1;
}

bool CouldBeIn(const std::string& name, std::string_view value, const FormatOptions& options) {
  if (name == CanonicalName(options.label)) return CouldBeLabel(value, options);
  const bool is_numeric = name == CanonicalName(options.weight) ||
                          std::ranges::count(options.dense, name, CanonicalName) > 0;
  return !is_numeric || ParseDense(value, MarkIfAmbiguous(value, '.')).ok();
}

absl::Status LacksLabelOrWeight(const FormatOptions& options, std::string_view advice) {
  return Invalid("the file lacks either the label ", Quoted(options.label), " or the weight ",
                 Quoted(options.weight), ", and its first lines do not show which. ", advice);
}

}  // namespace parashard
