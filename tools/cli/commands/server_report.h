#pragma once

#include <string>

#include "nlohmann/json.hpp"
#include "proto/status_generated.h"

namespace parashard {

using Report = nlohmann::ordered_json;

// Whether `later` was read long enough after `earlier` to give rates.
bool GivesRates(const proto::ServerStatusT& earlier, const proto::ServerStatusT& later);

// Adds what `status --json` tells of one server to `report`. What is not known is null.
void Describe(const proto::ServerStatusT& earlier, const proto::ServerStatusT& later,
              Report& report);

// Such a report for people. It must also have "endpoint" and "error".
std::string ReportAsText(size_t index, const Report& report);

}  // namespace parashard
