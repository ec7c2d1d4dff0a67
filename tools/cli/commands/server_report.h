#pragma once

#include <string>

#include "nlohmann/json.hpp"
#include "proto/status_generated.h"

namespace parashard {

using Report = nlohmann::ordered_json;

// Whether `later` was read long enough after `earlier` to give rates.
bool CanComputeRates(const proto::ServerStatusT& earlier, const proto::ServerStatusT& later);

// Adds one server's fields of `status --json` to `report`. An unknown value is null.
void Describe(const proto::ServerStatusT& earlier, const proto::ServerStatusT& later,
              Report& report);

// Formats such a report as text. It must also have "endpoint" and "error".
std::string ReportAsText(size_t index, const Report& report);

}  // namespace parashard
