#pragma once

#include <cstdint>
#include <memory>

#include "server/partition/sessions.h"
#include "server/rows/row_processor.h"

namespace parashard {

// A shrink that is under way in one partition. It takes a shard at a time, so that requests are
// served in between. Not thread-safe.
class SlicedShrink {
 public:
  // `change` is a Shrink. Fails, and changes nothing, unless its table may shrink by its rule.
  static absl::StatusOr<SlicedShrink> Begin(const TableSet& tables, Change change);
  static absl::StatusOr<SlicedShrink> Restore(const TableSet& tables, Change change,
                                              const proto::StoredShrinkT& stored);

  // After the last shard, this gives the change's reply its result. Fails only if the spill does.
  absl::Status ShrinkNextShard(RowProcessor& rows);
  bool is_done() const { return shards_done_ >= table_->tiers().shards().size(); }

  void Abandon(const absl::Status& reason) const { change_.reply->SendWhenDurable(reason); }

  std::unique_ptr<proto::StoredShrinkT> Encode() const;

 private:
  SlicedShrink(Table& table, const ShrinkRule& rule, Change change)
      : table_(&table), rule_(rule), change_(std::move(change)) {}

  Table* table_;
  ShrinkRule rule_;
  Change change_;
  uint32_t shards_done_ = 0;
  uint64_t deleted_rows_ = 0;
};

}  // namespace parashard
