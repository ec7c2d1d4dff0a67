#pragma once

#include <string>

#include "worker/job/job.h"
#include "worker/trainer.h"

namespace parashard {

// What `parashard train` prints at its end.
std::string ResultAsText(const Job& job, const TrainResult& result);
std::string ResultAsJson(const Job& job, const TrainResult& result);

}  // namespace parashard
