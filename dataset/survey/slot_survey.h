#pragma once

#include <vector>

#include "dataset/file_reader.h"
#include "dataset/survey/slot_counts.h"

namespace parashard {

// Reads all of some files whose words name their slots, only to learn which there are. Of a file
// that is shared, the one with the first share does that.
absl::StatusOr<SlotCounts> SurveySlots(const std::vector<FileShare>& shares,
                                       const ReadOptions& options, int threads,
                                       const Cancellation& cancellation);

}  // namespace parashard
