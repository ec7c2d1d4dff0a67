#pragma once

// How the commands print a model's metrics.

#include <optional>
#include <string>

#include "nlohmann/json.hpp"
#include "worker/config/job_config.h"
#include "worker/evaluate/scores.h"

namespace parashard {

nlohmann::ordered_json OrNull(std::optional<double> value);

std::string ScoresAsText(const JobConfig& job, const Scores& scores);
nlohmann::ordered_json ScoresAsJson(const JobConfig& job, const Scores& scores);

}  // namespace parashard
