#pragma once

#include <optional>
#include <vector>

#include "checkpoint/reader.h"
#include "common/concurrency/cancellation.h"
#include "model/card.h"
#include "serving/export/id_spool.h"

namespace parashard {

// A checkpoint as the writers of python/parashard/_export read it: some shards at a time. Reads
// fail once the export is cancelled.
class ExportSource {
 public:
  struct Rows {
    std::vector<Key> keys;
    std::vector<float> weights;  // [keys, dim]
  };

  // It refers to all of these.
  ExportSource(const CheckpointReader& checkpoint, const std::optional<ModelCard>& card,
               const std::optional<IdSpool>& ids, const Cancellation& cancellation)
      : checkpoint_(checkpoint), card_(card), ids_(ids), cancellation_(cancellation) {}

  const CheckpointReader& checkpoint() const { return checkpoint_; }
  const std::optional<ModelCard>& card() const { return card_; }
  bool has_ids() const { return ids_.has_value(); }

  absl::StatusOr<Rows> ReadRows(size_t table, ShardRange shards) const;
  // The spellings of one key are neighbours.
  absl::StatusOr<std::vector<IdText>> ReadIds(ShardRange shards) const;

 private:
  const CheckpointReader& checkpoint_;
  const std::optional<ModelCard>& card_;
  const std::optional<IdSpool>& ids_;
  const Cancellation& cancellation_;
};

}  // namespace parashard
