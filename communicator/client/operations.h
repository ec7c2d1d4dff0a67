#pragma once

#include <string_view>

#include "common/status.h"
#include "communicator/transport/error_subject.h"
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

inline constexpr char kMapSubject[] = "the map";

// A server's answer to a request for a partition of which it is not, or not yet, the primary. The
// request may have been applied all the same, so the client sends it again under the same numbers.
inline absl::Status Misrouted() {
  return ErrorAbout(kMapSubject, absl::StatusCode::kUnavailable,
                    absl::StrCat(kMapSubject, " does not let this server answer for those shards"));
}
inline bool IsMisrouted(const absl::Status& status) {
  return absl::IsUnavailable(status) && SubjectOf(status) == kMapSubject;
}

// The shards of the partitions that a request is for, given their `range`.
inline ShardRange ShardsAddressed(const proto::TableRequestT& request, ShardRange range) {
  const uint32_t last = request.first_partition + request.sequences.size() - 1;
  return {PartitionShards::At(range, request.first_partition).own.begin,
          PartitionShards::At(range, last).own.end};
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
