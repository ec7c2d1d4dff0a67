#pragma once

#include <string_view>

#include "common/status.h"
#include "proto/table_service_generated.h"
#include "table/index/shards.h"

namespace parashard {

// A request's label in metrics.
inline std::string_view OperationName(const proto::TableRequestT& request) {
  switch (request.operation.type) {
    case proto::TableOperation::Pull:
      return "pull";
    case proto::TableOperation::Push:
      return "push";
    case proto::TableOperation::Insert:
      return "assign";
    case proto::TableOperation::Fetch:
      return "fetch";
    case proto::TableOperation::WriteBack:
      return "write_back";
    default:
      return "other";
  }
}

// Whether an operation is numbered, logged and applied exactly once.
inline bool IsChange(const proto::TableOperationUnion& operation) {
  using enum proto::TableOperation;
  const proto::TableOperation kind = operation.type;
  return (kind >= CreateTable && kind <= EndLease && kind != CheckLoad) || kind >= DeleteRows;
}

// The frames of each part of a request for rows, of which the first has the keys. 0 for the other
// operations.
inline size_t FramesPerPart(const proto::TableOperationUnion& operation) {
  switch (operation.type) {
    case proto::TableOperation::Pull:
    case proto::TableOperation::Fetch:
      return 1;
    case proto::TableOperation::Insert:
    case proto::TableOperation::WriteBack:
      return 2;
    case proto::TableOperation::Push:
      return 3;
    default:
      return 0;
  }
}

// The shards of a server, from the index and the server count that a client opens its session with.
inline absl::StatusOr<ShardRange> ShardsAt(const proto::OpenSessionT& place) {
  if (place.map_version != ShardMap::kVersion || place.server_index >= place.server_count ||
      place.server_count > kShardCount) {
    return Invalid("the client's map of shards is not one that this server knows");
  }
  return ShardMap{place.server_count}.ShardsOf(place.server_index);
}

}  // namespace parashard
