#include "server/rows/row_work.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "communicator/client/whole_rows.h"
#include "table/index/key_set.h"
#include "table/index/row_ops.h"
#include "table/index/shard_order.h"

namespace parashard {
namespace {

struct Rows {
  std::span<const Key> keys;
  std::span<float> values;
  std::span<const Counts> counts;
  std::span<RowId> found;
};

// Each key has `width` values.
Rows RowsIn(const RowPart& part, ShardRange shards, size_t width) {
  const std::span<const Key> keys = part.keys.As<Key>();
  const size_t first = FindShardStart(keys, shards.begin);
  const size_t count = FindShardStart(keys, shards.end) - first;
  const auto share = [&](auto all) { return all.empty() ? all : all.subspan(first, count); };
  return {keys.subspan(first, count), part.values.As<float>().subspan(first * width, count * width),
          share(part.counts.As<Counts>()), share(part.found.As<RowId>())};
}

Rows RowsIn(const RowPart& part, ShardRange shards) {
  return RowsIn(part, shards, part.table->spec().dim);
}

// Brings the entries of `keys` into memory, and returns their row ids. The result is empty if the
// table has no cold store.
absl::StatusOr<std::vector<RowId>> PageIn(Table& table, std::span<const Key> keys, Tiers::Use use) {
  std::vector<RowId> found(table.tiers().has_cold_store() ? keys.size() : 0);
  if (!found.empty()) PS_RETURN_IF_ERROR(table.tiers().PageIn(keys, use, found));
  return found;
}

// How the values of a push are applied.
struct PushMode {
  float scale;
  bool are_weight_deltas;
  uint64_t rounding_seed;
};

absl::Status Push(Table& table, const Rows& rows, PushMode mode) {
  std::vector<RowId> paged_in;
  if (rows.found.empty()) {
    PS_ASSIGN_OR_RETURN(paged_in, PageIn(table, rows.keys, Tiers::Use::kChange));
  }
  table.Push(rows.keys,
             {rows.values, mode.scale, rows.counts, mode.are_weight_deltas, mode.rounding_seed},
             rows.found.empty() ? paged_in : rows.found);
  return absl::OkStatus();
}

absl::Status PushSum(Table& table, std::span<const Rows> terms, PushMode mode) {
  const size_t dim = table.spec().dim;
  size_t total = 0;
  for (const Rows& term : terms) total += term.keys.size();
  KeySet distinct(total);
  const Buffer buffer = Buffer::Allocate<float>(total * dim);
  const std::span<float> sums = buffer.As<float>();
  std::vector<Counts> counts(total);
  for (const Rows& term : terms) {
    for (size_t i = 0; i < term.keys.size(); ++i) {
      const size_t known = distinct.size();
      const size_t index = distinct.Add(term.keys[i]);
      counts[index] += term.counts.empty() ? kOneShow : term.counts[i];
      if (index == known) {
        CopyRow(&term.values[i * dim], dim, &sums[index * dim]);
      } else {
        AddToRow(&term.values[i * dim], dim, &sums[index * dim]);
      }
    }
  }
  const std::vector<Key> keys = std::move(distinct).TakeKeys();
  return Push(table, {keys, sums.first(keys.size() * dim), std::span(counts).first(keys.size())},
              mode);
}

}  // namespace

absl::Status PullRows(std::span<const RowPart> parts, OnMissing on_missing, ShardRange shards) {
  for (const RowPart& part : parts) {
    const Rows rows = RowsIn(part, shards);
    PS_ASSIGN_OR_RETURN(const auto paged_in, PageIn(*part.table, rows.keys, Tiers::Use::kPull));
    part.table->Pull(rows.keys, on_missing, rows.values, rows.found, paged_in);
  }
  return absl::OkStatus();
}

absl::Status InsertRows(std::span<const RowPart> parts, OnConflict on_conflict, ShardRange shards) {
  for (const RowPart& part : parts) {
    const Rows rows = RowsIn(part, shards);
    PS_RETURN_IF_ERROR(PageIn(*part.table, rows.keys, Tiers::Use::kChange).status());
    part.table->Insert(rows.keys, rows.values, on_conflict);
  }
  return absl::OkStatus();
}

absl::Status FetchRows(const RowPart& part, ShardRange shards) {
  const size_t row_size = part.table->spec().row_size();
  const size_t width = WholeRowSize(row_size);
  const Rows rows = RowsIn(part, shards, width);
  PS_ASSIGN_OR_RETURN(const auto found, PageIn(*part.table, rows.keys, Tiers::Use::kPull));
  std::vector<KeyStats> stats(rows.keys.size());
  part.table->Read(rows.keys, rows.values, width, stats, found);
  for (size_t i = 0; i < stats.size(); ++i) {
    const auto& [counts, has_row] = stats[i];
    const RowTail tail{counts.shows, counts.clicks, has_row ? 1.0F : 0.0F, /*has_changed=*/0};
    float* row = &rows.values[i * width];
    std::fill(row + row_size, row + width - kTailFloats, 0.0F);
    std::memcpy(row + width - kTailFloats, &tail, sizeof(tail));
  }
  return absl::OkStatus();
}

absl::Status WriteRowsBack(const RowPart& part, ShardRange shards) {
  const size_t width = WholeRowSize(part.table->spec().row_size());
  const Rows rows = RowsIn(part, shards, width);
  PS_ASSIGN_OR_RETURN(const auto found, PageIn(*part.table, rows.keys, Tiers::Use::kChange));
  std::vector<KeyStats> stats(rows.keys.size());
  for (size_t i = 0; i < stats.size(); ++i) {
    const RowTail tail = TailOf(rows.values, width, i);
    stats[i] = {{tail.shows, tail.clicks}, tail.is_admitted != 0};
  }
  part.table->Write(rows.keys, rows.values, width, stats, found);
  return absl::OkStatus();
}

absl::Status ApplyStep(std::span<const PushWork> pushes, ShardRange shards) {
  struct Terms {
    Table* table;
    bool averaged;
    bool are_weight_deltas;
    std::vector<Rows> rows;
  };
  std::vector<Terms> by_table;
  uint64_t samples = 0;
  uint64_t rounding_seed = 0;
  for (const PushWork& push : pushes) {
    samples += push.samples;
    rounding_seed += push.rounding_seed;
    for (const RowPart& part : push.parts) {
      auto terms = std::ranges::find_if(by_table, [&](const Terms& known) {
        return known.table == part.table && known.are_weight_deltas == part.are_weight_deltas;
      });
      if (terms == by_table.end()) {
        terms = by_table.insert(terms, {part.table, part.averaged, part.are_weight_deltas});
      }
      terms->rows.push_back(RowsIn(part, shards));
    }
  }
  for (const Terms& terms : by_table) {
    const PushMode mode{terms.averaged ? 1.0F / std::max<uint64_t>(samples, 1) : 1.0F,
                        terms.are_weight_deltas, rounding_seed};
    if (pushes.size() == 1) {
      for (const Rows& rows : terms.rows) PS_RETURN_IF_ERROR(Push(*terms.table, rows, mode));
    } else {
      PS_RETURN_IF_ERROR(PushSum(*terms.table, terms.rows, mode));
    }
  }
  return absl::OkStatus();
}

}  // namespace parashard
