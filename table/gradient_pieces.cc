#include "table/gradient_pieces.h"

#include <utility>

#include "table/index/key_set.h"
#include "table/index/row_ops.h"
#include "table/values.h"

namespace parashard {

absl::StatusOr<BatchUpdate> MergePieces(std::span<const TableSpec> tables,
                                        std::span<const GradientPiece> pieces, float scale) {
  std::vector<size_t> totals(tables.size());
  for (const GradientPiece& piece : pieces) {
    const TableSpec& spec = tables[piece.table];
    PS_RETURN_IF_ERROR(
        CheckShape(spec, ValueKind::kGradients, piece.keys.size(), piece.gradients.size()));
    PS_RETURN_IF_ERROR(CheckCounts(spec, piece.keys, piece.counts));
    totals[piece.table] += piece.keys.size();
  }
  std::vector<KeySet> distinct(totals.begin(), totals.end());
  BatchUpdate update{.gradients = BatchRows(tables.size()), .counts = BatchCounts(tables.size())};
  std::vector<uint32_t> indices;
  for (const GradientPiece& piece : pieces) {
    const size_t dim = tables[piece.table].dim;
    indices.resize(piece.keys.size());
    for (size_t i = 0; i < indices.size(); ++i) {
      if (piece.keys[i] != piece.padding) indices[i] = distinct[piece.table].Add(piece.keys[i]);
    }
    std::vector<float>& sums = update.gradients[piece.table];
    std::vector<Counts>& counts = update.counts[piece.table];
    counts.resize(distinct[piece.table].size());
    sums.resize(counts.size() * dim);
    for (size_t i = 0; i < indices.size(); ++i) {
      if (piece.keys[i] == piece.padding) continue;
      AddScaledToRow(&piece.gradients[i * dim], scale, dim, &sums[indices[i] * dim]);
      counts[indices[i]] += piece.counts.empty() ? kOneShow : piece.counts[i];
    }
  }
  BatchKeys keys;
  for (KeySet& set : distinct) keys.push_back(std::move(set).TakeKeys());
  update.keys = std::make_shared<const BatchKeys>(std::move(keys));
  PS_RETURN_IF_ERROR(update.Check(tables));
  return update;
}

}  // namespace parashard
