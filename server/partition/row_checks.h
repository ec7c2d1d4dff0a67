#pragma once

#include <string>
#include <vector>

#include "communicator/transport/calls/responder.h"
#include "server/rows/row_work.h"
#include "server/rows/table_set.h"

namespace parashard {

// One part of a request, for all the partitions that share it. Its rows name no table.
struct CheckedPart {
  std::string name;
  size_t width;  // The floats for each key.
  RowPart rows;
};

// The floats that an operation moves for each key of such a table.
size_t RowWidth(const proto::TableOperationUnion& operation, const TableSpec& spec);

// Validates a whole request against the tables of any one partition, and changes nothing. All its
// keys must lie in `shards`. For a read, which needs its `responder`, this also allocates the
// reply.
absl::StatusOr<std::vector<CheckedPart>> CheckRows(const TableSet& tables, ShardRange shards,
                                                   const proto::TableOperationUnion& operation,
                                                   const Frames& arrays,
                                                   const Responder* responder);

}  // namespace parashard
