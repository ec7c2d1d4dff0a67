#pragma once

// Joins what several partitions answer. A server does so for its own, and a client for the servers
// among which a range is split.

#include <span>
#include <vector>

#include "common/buffer.h"
#include "common/status.h"
#include "proto/table_service_generated.h"

namespace parashard {

// The replies are in the order of their shards. A table that only some of them have is left out, as
// it was created while they began a save at different times.
proto::TableReplyT MergeReplies(std::vector<proto::TableReplyT> replies);

// The same for packed replies. Empty ones are left out.
absl::StatusOr<Buffer> MergeHeaders(std::span<const Buffer> headers);

}  // namespace parashard
