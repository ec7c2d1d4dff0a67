#include "dataset/format/columns.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "common/text.h"
#include "dataset/schema/limits.h"

namespace parashard {
namespace {

// Gives each column at most one role, and remembers which job key asked for it.
class ColumnAssigner {
 public:
  ColumnAssigner(const std::vector<std::string>& names, std::string_view noun)
      : names_(names), noun_(noun), claimed_by_(names.size()) {
    for (size_t column = 0; column < names.size(); ++column)
      by_name_.emplace(names[column], column);
  }

  bool Has(std::string_view name) const { return by_name_.contains(CanonicalName(name)); }
  bool IsFree(size_t column) const { return claimed_by_[column].empty(); }

  absl::StatusOr<size_t> Find(std::string_view name, std::string_view key) const {
    const std::string wanted = CanonicalName(name);
    if (!by_name_.contains(wanted)) return Missing(name, key);
    if (by_name_.count(wanted) > 1) return Invalid("two ", noun_, "s are called ", Quoted(name));
    return by_name_.find(wanted)->second;
  }

  absl::StatusOr<size_t> Claim(std::string_view name, std::string_view key) {
    PS_ASSIGN_OR_RETURN(const size_t column, Find(name, key));
    if (!IsFree(column)) {
      return Invalid("the ", noun_, " ", Quoted(name), " is named in ", claimed_by_[column],
                     " and again in ", key);
    }
    claimed_by_[column] = key;
    return column;
  }

  void Ignore(std::string_view name) {
    for (auto [named, end] = by_name_.equal_range(CanonicalName(name)); named != end; ++named) {
      if (IsFree(named->second)) claimed_by_[named->second] = "data.ignore";
    }
  }

  absl::Status Missing(std::string_view name, std::string_view key) const {
    constexpr size_t kMaxShown = 12;
    std::vector<std::string> shown;
    for (size_t i = 0; i < std::min(names_.size(), kMaxShown); ++i)
      shown.push_back(Quoted(names_[i]));
    if (names_.size() > kMaxShown) shown.emplace_back("...");
    return Invalid("there is no ", noun_, " ", Quoted(name), " for ", key, ".",
                   DidYouMean(name, names_), " The ", noun_, "s are ", absl::StrJoin(shown, ", "),
                   ".");
  }

 private:
  const std::vector<std::string>& names_;
  const std::string_view noun_;
  std::multimap<std::string_view, size_t> by_name_;
  std::vector<std::string_view> claimed_by_;
};

}  // namespace

std::string CanonicalName(std::string_view name) {
  return absl::AsciiStrToLower(absl::StripAsciiWhitespace(name));
}

absl::StatusOr<ColumnRoles> ColumnRoles::Assign(const std::vector<std::string>& names,
                                                const FormatOptions& options,
                                                std::string_view noun) {
  if (names.size() > kMaxSlots) {
    return Invalid("there are ", Counted(names.size(), noun), ", but the limit is ",
                   WithCommas(kMaxSlots));
  }
  ColumnAssigner assigner(names, noun);
  ColumnRoles roles;
  const bool scoring = options.label_kind == LabelKind::kUnused;
  if (!scoring || assigner.Has(options.label)) {
    PS_ASSIGN_OR_RETURN(roles.label, assigner.Claim(options.label, "data.label"));
  }
  for (const std::string& name : options.more_labels) {
    if (scoring) {
      assigner.Ignore(name);
    } else {
      PS_ASSIGN_OR_RETURN(roles.more_labels.emplace_back(), assigner.Claim(name, "data.label"));
    }
  }
  const bool training = options.is_for_training();
  if (!options.weight.empty() && (training || assigner.Has(options.weight))) {
    PS_ASSIGN_OR_RETURN(roles.weight, assigner.Claim(options.weight, "data.weight"));
  }
  if (!options.ins_id.empty() && (training || options.keeps_tags || assigner.Has(options.ins_id))) {
    PS_ASSIGN_OR_RETURN(roles.ins_id, assigner.Claim(options.ins_id, "data.ins_id"));
  }
  if (!options.segment.empty()) {
    PS_ASSIGN_OR_RETURN(roles.segment, assigner.Find(options.segment, "--by"));
  }
  for (const std::string& name : options.ignore) {
    // A misspelt name here would silently turn the column into a feature.
    if (!options.sparse && !assigner.Has(name)) return assigner.Missing(name, "data.ignore");
    assigner.Ignore(name);
  }
  for (const std::string& name : options.dense) {
    PS_ASSIGN_OR_RETURN(roles.dense.emplace_back(), assigner.Claim(name, "data.dense"));
  }
  std::vector<std::string> sparse = options.sparse.value_or(std::vector<std::string>());
  for (size_t column = 0; !options.sparse && column < names.size(); ++column) {
    if (assigner.IsFree(column) && !names[column].empty()) sparse.push_back(names[column]);
  }
  for (const std::string& name : options.sparse_if_present) {
    if (assigner.Has(name)) sparse.push_back(name);
  }
  for (const std::string& name : sparse) {
    PS_ASSIGN_OR_RETURN(roles.sparse.emplace_back(), assigner.Claim(name, options.sparse_source));
  }
  std::ranges::sort(roles.sparse, {}, [&](size_t column) { return names[column]; });
  for (const size_t column : roles.sparse) {
    if (std::ranges::count(options.also_dense, names[column]) > 0)
      roles.also_dense.push_back(column);
  }

  for (const auto& entry : options.column) {
    const std::string& name = entry.first;
    const auto matches = [&](size_t column) { return names[column] == CanonicalName(name); };
    if (!assigner.Has(name)) return assigner.Missing(name, "data.column");
    if (std::ranges::none_of(roles.sparse, matches)) {
      return Invalid("data.column has settings for ", Quoted(name), ", which is not a sparse ",
                     noun);
    }
  }
  if (roles.dense.empty() && roles.sparse.empty()) return Invalid("no ", noun, " is a feature");
  return roles;
}

Slot MakeSlot(const std::string& name, const std::string& default_name_space,
              const FormatOptions& options) {
  for (const auto& [column, settings] : options.column) {
    if (CanonicalName(column) != name) continue;
    return {name,
            absl::AsciiStrToLower(settings.name_space.value_or(default_name_space)),
            settings.mean,
            settings.separator,
            settings.weight_separator,
            settings.last,
            settings.time};
  }
  return {name, default_name_space};
}

}  // namespace parashard
