#pragma once

#include <vector>

#include "dataset/file_reader.h"
#include "dataset/survey/slot_counts.h"

namespace parashard {

// Scans files whose values name their slots, only to learn which slots there are. A file that is
// split among trainers is scanned by the one with offset 0.
absl::StatusOr<SlotCounts> SurveySlots(const std::vector<FileShare>& shares,
                                       const ReadOptions& options, int threads,
                                       const Cancellation& cancellation);

}  // namespace parashard
