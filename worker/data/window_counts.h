#pragma once

#include <cstdint>
#include <string>

#include "worker/context/trainer_context.h"
#include "worker/data/data_window.h"

namespace parashard {

// Counts over all trainers, since the start of the files.
struct DataTotals {
  uint64_t windows = 0;
  uint64_t samples = 0;
  uint64_t positives = 0;
  uint64_t bad_rows = 0;
  uint64_t idle_trainers = 0;
  uint64_t order_digest = 0;  // Of the samples in their places.
};

// Collective. Fills in the counts of `window`, which is not scaled yet, and adds them to `totals`.
// Without `has_digests`, the digests say nothing. Fails if there are too many bad rows.
absl::Status CountWindow(TrainerContext& context, const std::string& name, bool has_digests,
                         DataWindow& window, DataTotals& totals);

}  // namespace parashard
