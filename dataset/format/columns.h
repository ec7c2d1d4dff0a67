#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/status.h"
#include "dataset/format/options.h"
#include "dataset/schema/schema.h"

namespace parashard {

// A name as it is compared and stored: trimmed, and in lower case.
std::string CanonicalName(std::string_view name);

// What each of a file's columns is for, by position.
struct ColumnRoles {
  // Finds the columns that `options` names among `names`, which are canonical. Unless `sparse`
  // is given, the others are sparse, but for those with no name. The sparse ones are put in
  // order of name, so that the order of a file's columns does not matter. `noun` is what errors
  // call a column.
  static absl::StatusOr<ColumnRoles> Assign(const std::vector<std::string>& names,
                                            const FormatOptions& options, std::string_view noun);

  std::optional<size_t> label;      // Unset only if the label is unused.
  std::vector<size_t> more_labels;  // Empty if the labels are unused.
  std::optional<size_t> weight;
  std::optional<size_t> ins_id;
  std::optional<size_t> segment;  // It may have another role too.
  std::vector<size_t> dense;
  std::vector<size_t> sparse;
  std::vector<size_t> also_dense;  // Among the sparse ones.
};

// The slot called `name`, with its settings from `options`.
Slot MakeSlot(const std::string& name, const std::string& default_name_space,
              const FormatOptions& options);

}  // namespace parashard
