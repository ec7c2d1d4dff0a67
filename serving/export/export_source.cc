#include "serving/export/export_source.h"

#include <algorithm>
#include <iterator>

namespace parashard {

absl::StatusOr<ExportSource::Rows> ExportSource::ReadRows(size_t table, ShardRange shards) const {
  PS_RETURN_IF_ERROR(cancellation_.status());
  const size_t dim = checkpoint_.tables()[table].dim;
  Rows rows;
  PS_RETURN_IF_ERROR(checkpoint_.Read(table, shards, [&](const Entry& entry) {
    if (entry.kind == EntryKind::kRow) {
      rows.keys.push_back(entry.key());
      rows.weights.insert(rows.weights.end(), entry.values(), entry.values() + dim);
    }
    return absl::OkStatus();
  }));
  return rows;
}

absl::StatusOr<std::vector<IdText>> ExportSource::ReadIds(ShardRange shards) const {
  PS_RETURN_IF_ERROR(cancellation_.status());
  std::vector<IdText> all;
  for (uint32_t shard = shards.begin; shard < shards.end && ids_; ++shard) {
    PS_ASSIGN_OR_RETURN(std::vector<IdText> own, ids_->Read(shard));
    std::ranges::move(own, std::back_inserter(all));
  }
  return all;
}

}  // namespace parashard
