#include "table/parameters.h"

#include "table/values.h"

namespace parashard {

absl::Status BatchUpdate::Check(std::span<const TableSpec> tables) const {
  if (keys->size() != tables.size() || gradients.size() != tables.size() ||
      (!counts.empty() && counts.size() != tables.size())) {
    return Invalid("an update must have keys and gradients for every table");
  }
  for (size_t i = 0; i < tables.size(); ++i) {
    PS_RETURN_IF_ERROR(CheckValues(tables[i], ValueKind::kGradients, (*keys)[i], gradients[i]));
    PS_RETURN_IF_ERROR(CheckCounts(tables[i], (*keys)[i], CountsOf(i)));
  }
  return absl::OkStatus();
}

}  // namespace parashard
