#pragma once

#include "model/card.h"
#include "serving/export/id_spool.h"
#include "worker/config/job_config.h"

namespace parashard {

// Reads the job's training data as the model does, and returns the text of each id in it. A
// bucket's text is its range, and a combination's is those of its ids with "*" between them.
absl::StatusOr<IdSpool> FindIdTexts(const ModelCard& card, const JobConfig& job,
                                    const Cancellation& cancellation);

}  // namespace parashard
