#include "communicator/client/split_request.h"

#include <vector>

#include "communicator/client/merged_replies.h"
#include "communicator/client/operations.h"
#include "communicator/client/protocol.h"
#include "table/index/shard_order.h"

namespace parashard {
namespace {

Buffer CountsWithin(const Buffer& counts, size_t first, size_t count) {
  std::vector<IndexedCounts> kept;
  for (IndexedCounts entry : counts.As<IndexedCounts>()) {
    if (entry.index < first || entry.index >= first + count) continue;
    entry.index -= first;
    kept.push_back(entry);
  }
  return Buffer::CopyOf<IndexedCounts>(kept);
}

}  // namespace

Frames ArraysWithin(const proto::TableOperationUnion& operation, const Frames& arrays,
                    ShardRange shards) {
  const size_t stride = FramesPerPart(operation);
  Frames within = arrays;
  for (size_t frame = 0; stride > 0 && frame + stride <= arrays.size(); frame += stride) {
    const std::span<const Key> keys = arrays[frame].As<Key>();
    if (keys.empty()) continue;
    const size_t first = FindShardStart(keys, shards.begin);
    const size_t count = FindShardStart(keys, shards.end) - first;
    within[frame] = arrays[frame].Slice<Key>(first, count);
    if (stride > 1) {
      const size_t row_bytes = arrays[frame + 1].size() / keys.size();
      within[frame + 1] = arrays[frame + 1].Slice(first * row_bytes, count * row_bytes);
    }
    if (stride > 2) within[frame + 2] = CountsWithin(arrays[frame + 2], first, count);
  }
  return within;
}

absl::StatusOr<Message> JoinPieces(std::span<const Message> replies) {
  if (replies.size() == 1) return replies.front();
  Frames headers;
  std::vector<Frames> pieces(replies.front().arrays.size());  // Of each array.
  for (const Message& reply : replies) {
    if (reply.arrays.size() != pieces.size())
      return absl::DataLossError("a server's reply is malformed");
    headers.push_back(reply.header);
    for (size_t array = 0; array < pieces.size(); ++array) {
      if (reply.arrays[array].size() > 0) pieces[array].push_back(reply.arrays[array]);
    }
  }
  Message whole;
  PS_ASSIGN_OR_RETURN(whole.header, MergeHeaders(headers));
  for (const Frames& array : pieces) whole.arrays.push_back(Buffer::Join(array));
  return whole;
}

}  // namespace parashard
