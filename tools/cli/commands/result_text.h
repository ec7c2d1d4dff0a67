#pragma once

#include <string>

#include "worker/config/job_config.h"
#include "worker/trainer.h"

namespace parashard {

// What `parashard train` prints at its end.
std::string ResultAsText(const JobConfig& job, const TrainResult& result);
std::string ResultAsJson(const JobConfig& job, const TrainResult& result);

}  // namespace parashard
