#pragma once

// A file for testing or scoring may leave out the label or the weight. Where the job lists its
// columns by position, the file's first lines must show which.

#include <string>
#include <string_view>
#include <vector>

#include "common/status.h"
#include "dataset/format/options.h"

namespace parashard {

// The sets of columns, by canonical name, that a file may leave out: none first, then the label if
// it is unused, and the weight unless it is for training.
std::vector<std::vector<std::string>> AllowedOmissions(const FormatOptions& options);

// Whether a file may lack either the label or the weight among the canonical `names`, and other
// columns have another position in each case.
bool OmissionMovesFeatures(const std::vector<std::string>& names, const FormatOptions& options);

// Whether `value` could stand in the column with the canonical `name`.
bool CouldBeIn(const std::string& name, std::string_view value, const FormatOptions& options);

// The error for a file whose values do not show which of the two it lacks.
absl::Status LacksLabelOrWeight(const FormatOptions& options, std::string_view advice);

}  // namespace parashard
