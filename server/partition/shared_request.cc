#include "server/partition/shared_request.h"

#include "common/text.h"
#include "communicator/client/operations.h"
#include "table/index/shard_order.h"

namespace parashard {

absl::StatusOr<std::vector<RowPart>> SharedRequest::RowsOf(const TableSet& tables) {
  const ShardRange own = tables.shards();
  if (const std::lock_guard lock(checking_); !std::exchange(is_checked_, true)) {
    const ShardRange shards = responder_ ? ShardsAddressed(header_, tables.partition().range) : own;
    parts_ = CheckRows(tables, shards, operation(), arrays_, responder_ ? &*responder_ : nullptr);
  }
  PS_RETURN_IF_ERROR(parts_.status());
  std::vector<RowPart> slices;
  slices.reserve(parts_->size());
  for (const auto& [name, width, whole] : *parts_) {
    PS_ASSIGN_OR_RETURN(Table * table, tables.Find(name));
    if (RowWidth(operation(), table->spec()) != width) {
      return Refused("table ", Quoted(name), " was created twice, with different settings");
    }
    if (IsChange(operation())) PS_RETURN_IF_ERROR(table->CheckCapacity());
    const size_t first = FindShardStart(whole.keys.As<Key>(), own.begin);
    const size_t count = FindShardStart(whole.keys.As<Key>(), own.end) - first;
    slices.push_back(
        {table, whole.keys.Slice<Key>(first, count),
         whole.values.Slice<float>(first * width, count * width), whole.averaged,
         whole.are_weight_deltas,
         whole.counts.size() > 0 ? whole.counts.Slice<Counts>(first, count) : Buffer()});
  }
  return slices;
}

Frames SharedRequest::ReplyArrays() const {
  Frames arrays;
  for (const CheckedPart& part : *parts_) arrays.push_back(part.rows.values);
  return arrays;
}

std::unique_ptr<proto::TableRequestT> SharedRequest::StoredHeader(uint64_t sequence) const {
  auto stored = std::make_unique<proto::TableRequestT>();
  stored->session = header_.session;
  stored->sequence = sequence;
  stored->operation = header_.operation;
  return stored;
}

Frames SharedRequest::StoredArrays(std::span<const RowPart> rows) const {
  if (FramesPerPart(operation()) == 0) return arrays_;
  Frames arrays;
  for (const RowPart& part : rows) {
    arrays.insert(arrays.end(), {part.keys, part.values});
    if (operation().AsPush() != nullptr) arrays.push_back(EncodeCounts(part.counts.As<Counts>()));
  }
  return arrays;
}

}  // namespace parashard
