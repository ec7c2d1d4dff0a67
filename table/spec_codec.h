#pragma once

#include <memory>

#include "common/status.h"
#include "proto/table_generated.h"
#include "table/spec.h"

namespace parashard {

std::unique_ptr<proto::TableSpecT> EncodeSpec(const TableSpec& spec);

// Fails if the specification is absent or invalid.
absl::StatusOr<TableSpec> DecodeSpec(const proto::TableSpecT* encoded);

}  // namespace parashard
