#include "server/partition/shrink.h"

#include <utility>

#include "common/flat.h"
#include "common/text.h"

namespace parashard {

absl::StatusOr<SlicedShrink> SlicedShrink::Begin(const TableSet& tables, Change change) {
  const proto::ShrinkT& shrink = *change.request->operation().AsShrink();
  const ShrinkRule rule{shrink.decay, shrink.miss_weight, shrink.click_weight, shrink.min_score,
                        shrink.max_unseen_days};
  PS_RETURN_IF_ERROR(rule.Validate());
  PS_ASSIGN_OR_RETURN(Table * table, tables.Find(shrink.name));
  if (table->spec().is_dense()) {
    return Invalid("table ", Quoted(shrink.name), " is dense, and cannot shrink");
  }
  return SlicedShrink(*table, rule, std::move(change));
}

absl::StatusOr<SlicedShrink> SlicedShrink::Restore(const TableSet& tables, Change change,
                                                   const proto::StoredShrinkT& stored) {
  if (change.request->operation().AsShrink() == nullptr ||
      stored.shards_done >= tables.shards().size()) {
    return Invalid("its shrink is malformed");
  }
  PS_ASSIGN_OR_RETURN(SlicedShrink shrink, Begin(tables, std::move(change)));
  shrink.shards_done_ = stored.shards_done;
  shrink.deleted_rows_ = stored.deleted_rows;
  return shrink;
}

absl::Status SlicedShrink::ShrinkNextShard(RowProcessor& rows) {
  const uint32_t shard = table_->tiers().shards().begin + shards_done_++;
  PS_RETURN_IF_ERROR(rows.Sweep([&]() -> absl::Status {
    PS_ASSIGN_OR_RETURN(const uint64_t deleted, table_->Shrink(rule_, {shard, shard + 1}));
    deleted_rows_ += deleted;
    return absl::OkStatus();
  }));
  if (!is_done()) return absl::OkStatus();
  proto::TableReplyT reply;
  reply.deleted_rows = deleted_rows_;
  change_.reply->SendWhenDurable(Message{Pack(reply)});
  return absl::OkStatus();
}

std::unique_ptr<proto::StoredShrinkT> SlicedShrink::Encode() const {
  auto stored = std::make_unique<proto::StoredShrinkT>();
  stored->client = change_.request->client();
  stored->request = change_.request->StoredHeader(change_.sequence);
  stored->shards_done = shards_done_;
  stored->deleted_rows = deleted_rows_;
  return stored;
}

}  // namespace parashard
