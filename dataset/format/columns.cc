#include "dataset/format/columns.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "common/text.h"

namespace parashard {
namespace {

// Hands out each column once.
class ColumnClaims {
 public:
  ColumnClaims(const std::vector<std::string>& names, std::string_view noun)
      : names_(names), noun_(noun), claimed_by_(names.size()) {}

  bool Has(std::string_view name) const {
    return std::ranges::count(names_, CanonicalName(name)) > 0;
  }
  bool IsFree(size_t column) const { return claimed_by_[column].empty(); }

  absl::StatusOr<size_t> Claim(std::string_view name, std::string_view key) {
    const std::string wanted = CanonicalName(name);
    const size_t column = std::ranges::find(names_, wanted) - names_.begin();
    if (column == names_.size()) return Missing(name, key);
    if (std::ranges::count(names_, wanted) > 1) {
      return Invalid("two ", noun_, "s are called ", Quoted(name));
    }
    if (!IsFree(column)) {
      return Invalid("the ", noun_, " ", Quoted(name), " is named in ", claimed_by_[column],
                     " and again in ", key);
    }
    claimed_by_[column] = key;
    return column;
  }

  void Ignore(std::string_view name) {
    for (size_t column = 0; column < names_.size(); ++column) {
      if (names_[column] == CanonicalName(name) && IsFree(column))
        claimed_by_[column] = "data.ignore";
    }
  }

  absl::Status Missing(std::string_view name, std::string_view key) const {
    constexpr size_t kMostShown = 12;
    std::vector<std::string> shown;
    for (size_t i = 0; i < std::min(names_.size(), kMostShown); ++i)
      shown.push_back(Quoted(names_[i]));
    if (names_.size() > kMostShown) shown.emplace_back("...");
    return Invalid("there is no ", noun_, " ", Quoted(name), " for ", key, ".",
                   DidYouMean(name, names_), " The ", noun_, "s are ", absl::StrJoin(shown, ", "),
                   ".");
  }

 private:
  const std::vector<std::string>& names_;
  const std::string_view noun_;
  std::vector<std::string_view> claimed_by_;
};

}  // namespace

std::string CanonicalName(std::string_view name) {
  return absl::AsciiStrToLower(absl::StripAsciiWhitespace(name));
}

absl::StatusOr<ColumnRoles> ColumnRoles::Assign(const std::vector<std::string>& names,
                                                const FormatOptions& options,
                                                std::string_view noun) {
  ColumnClaims claims(names, noun);
  ColumnRoles roles;
  const bool scoring = options.label_kind == LabelKind::kUnused;
  if (!scoring || claims.Has(options.label)) {
    PS_ASSIGN_OR_RETURN(roles.label, claims.Claim(options.label, "data.label"));
  }
  if (!options.weight.empty() && (!scoring || claims.Has(options.weight))) {
    PS_ASSIGN_OR_RETURN(roles.weight, claims.Claim(options.weight, "data.weight"));
  }
  for (const std::string& name : options.ignore) {
    // A slip here would quietly turn the column into a feature.
    if (!options.sparse && !claims.Has(name)) return claims.Missing(name, "data.ignore");
    claims.Ignore(name);
  }
  for (const std::string& name : options.dense) {
    PS_ASSIGN_OR_RETURN(roles.dense.emplace_back(), claims.Claim(name, "data.dense"));
  }
  std::vector<std::string> sparse = options.sparse.value_or(std::vector<std::string>());
  for (size_t column = 0; !options.sparse && column < names.size(); ++column) {
    if (claims.IsFree(column) && !names[column].empty()) sparse.push_back(names[column]);
  }
  for (const std::string& name : sparse) {
    PS_ASSIGN_OR_RETURN(roles.sparse.emplace_back(), claims.Claim(name, options.sparse_source));
  }
  std::ranges::sort(roles.sparse, {}, [&](size_t column) { return names[column]; });

  for (const auto& entry : options.column) {
    const std::string& name = entry.first;
    const auto is_it = [&](size_t column) { return names[column] == CanonicalName(name); };
    if (!claims.Has(name)) return claims.Missing(name, "data.column");
    if (std::ranges::none_of(roles.sparse, is_it)) {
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
    return {name, absl::AsciiStrToLower(settings.name_space.value_or(default_name_space)),
            settings.mean, settings.separator, settings.weight_separator};
  }
  return {name, default_name_space};
}

}  // namespace parashard
