#pragma once

#include <optional>
#include <vector>

#include "dataset/file_reader.h"

namespace parashard {

// Whether `options` leave the decimal mark open, and the files could show it.
bool NeedsDecimalSurvey(const ReadOptions& options);

// The decimal mark of the first of `files` whose first rows prove one. It looks only at the first
// few files, and at none that must be read just once: a FIFO, a download or a pipe command's input.
// A file that cannot be read is passed over, as its fault shows when it is loaded.
std::optional<char> SurveyDecimal(const std::vector<DataFile>& files, ReadOptions options,
                                  const Cancellation& cancellation);

// The mark that data with this `evidence` has, when it is read for a model that exists already. If
// the model has no mark, its numbers were all whole, and 1.500 may well be another such. So that is
// refused unless some number proves the mark, or the model is older than stored marks.
absl::StatusOr<std::optional<char>> SettleForModel(const DecimalEvidence& evidence,
                                                   const Spelling& spelling);

}  // namespace parashard
