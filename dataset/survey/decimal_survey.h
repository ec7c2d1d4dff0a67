#pragma once

#include <optional>
#include <vector>

#include "dataset/file_reader.h"

namespace parashard {

// Whether `options` leave the decimal mark open, and the files could show it.
bool NeedsDecimalSurvey(const ReadOptions& options);

// Scans the first rows of the first few `files`, and returns the first decimal mark that one
// proves. It skips files that can be read only once: a FIFO, a download or a pipe command's input.
// It also skips an unreadable file, whose error shows when it is loaded.
std::optional<char> SurveyDecimal(const std::vector<DataFile>& files, ReadOptions options,
                                  const Cancellation& cancellation);

// The decimal mark of data that is read for an existing model. If the model has no mark, its
// numbers were all integers, and 1.500 may be one too. Such a number is therefore refused, unless
// another proves the mark or the model is of format 1, which stores none.
absl::StatusOr<std::optional<char>> ResolveDecimalForModel(const DecimalEvidence& evidence,
                                                           const Spelling& spelling);

}  // namespace parashard
