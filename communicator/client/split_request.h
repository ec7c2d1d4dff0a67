#pragma once

// Cuts a request for a range's partitions into pieces for the servers that have them, and joins the
// pieces' replies.

#include <span>

#include "communicator/transport/message.h"
#include "proto/table_service_generated.h"
#include "table/index/shards.h"

namespace parashard {

// The arrays that a request with `operation` has for `shards`. Keys and rows are not copied.
Frames ArraysWithin(const proto::TableOperationUnion& operation, const Frames& arrays,
                    ShardRange shards);

// The reply to the whole, from those to its pieces in the order of their shards.
absl::StatusOr<Message> JoinPieces(std::span<const Message> replies);

}  // namespace parashard
