#include "table/table.h"

#include <algorithm>
#include <array>
#include <utility>

#include "common/text.h"
#include "table/index/row_ops.h"
#include "table/lifecycle/counting.h"
#include "table/optimizer/kernels.h"

namespace parashard {

Table::Table(TableSpec spec, std::unique_ptr<ColdStore> cold, const StoreOptions& options)
    : spec_(std::move(spec)),
      initializer_(spec_),
      tiers_(spec_.row_size(), std::move(cold), options) {
  Tune(spec_);
}

void Table::Pull(std::span<const Key> keys, OnMissing on_missing, std::span<float> weights,
                 std::span<RowId> found, std::span<const RowId> hints) const {
  const size_t dim = spec_.dim;
  tiers_.rows().Locate(keys, hints, dim, [&](size_t i, RowId id, const Entry* row) {
    if (!found.empty()) found[i] = id;
    float* out = &weights[i * dim];
    if (row != nullptr) {
      CopyRow(row->values(), dim, out);
    } else if (on_missing == OnMissing::kInitialValue) {
      initializer_.FillWeights(keys[i], out);
    } else {
      std::fill_n(out, dim, 0.0F);
    }
  });
}

void Table::Push(std::span<const Key> keys, const Gradients& gradients,
                 std::span<const RowId> hints) {
  // Runs of rows are updated together, while they are still in the L1 cache.
  std::array<float*, EntryStore::kGroup> run;
  size_t length = 0;
  const auto update_run_before = [&](size_t end) {
    if (length == 0) return;
    const float* values = &gradients.values[(end - length) * spec_.dim];
    const std::span rows(run.data(), std::exchange(length, 0));
    if (!gradients.are_weight_deltas) {
      return UpdateRows(spec_.optimizer, spec_.dim, rows, values, gradients.scale);
    }
    for (size_t i = 0; i < rows.size(); ++i) {
      AddScaledToRow(values + i * spec_.dim, gradients.scale, spec_.dim, rows[i]);
      spec_.optimizer.AcceptWeights(spec_.dim, rows[i]);
    }
  };
  tiers_.rows().Locate(keys, hints, spec_.row_size(), [&](size_t i, RowId, Entry* row) {
    const Counts more = gradients.counts.empty() ? kOneShow : gradients.counts[i];
    if (row != nullptr) [[likely]] {
      tiers_.Touch(*row);
      RecordUse(*row, more, gradients.rounding_seed);
    } else if (row = Admit(keys[i], more, gradients.rounding_seed); row == nullptr) {
      return update_run_before(i);
    }
    run[length++] = row->values();
    if ((i + 1) % run.size() == 0) update_run_before(i + 1);
  });
  update_run_before(keys.size());
}

void Table::RecordUse(Entry& entry, Counts more, uint64_t rounding_seed) const {
  Counts& counts = entry.counts;
  if (counts.shows < kManyShows || rounding_seed == 0) [[likely]] {
    counts += more;
  } else {
    const uint64_t seed = rounding_seed ^ entry.key();
    counts = {AddToCount(counts.shows, more.shows, seed),
              AddToCount(counts.clicks, more.clicks, seed)};
  }
  entry.day = today_;
  entry.generation = history_.generation;
}

RowId Table::FindCandidate(Key key) const {
  return tiers_.candidates() != nullptr ? tiers_.candidates()->Find(key) : kNoRow;
}

Entry* Table::Admit(Key key, Counts more, uint64_t rounding_seed) {
  const RowId id = FindCandidate(key);
  const Entry* candidate = id != kNoRow ? &tiers_.candidates()->At(id) : nullptr;
  const float shows = more.shows + (candidate != nullptr ? candidate->counts.shows : 0);
  if (spec_.admission.Admits(initializer_.SeedOf(key), shows)) {
    Entry& row = AddRow(key, id);
    initializer_.FillWeights(key, row.values());
    RecordUse(row, more, rounding_seed);
    return &row;
  }
  RecordUse(TouchCandidate(key, id), more, rounding_seed);
  return nullptr;
}

Entry& Table::TouchCandidate(Key key, RowId id) {
  if (id == kNoRow) {
    ++candidate_count_;
    return tiers_.Add(Entry::Of(key, EntryKind::kCandidate));
  }
  Entry& candidate = tiers_.candidates()->At(id);
  tiers_.Touch(candidate);
  return candidate;
}

Entry& Table::AddRow(Key key, RowId candidate) {
  Entry& row = tiers_.Add(Entry::Of(key, EntryKind::kRow));
  ++row_count_;
  initializer_.FillState(row.values() + spec_.dim);
  if (candidate != kNoRow) {
    row.counts = tiers_.candidates()->At(candidate).counts;
    tiers_.RemoveCandidate(candidate);
    --candidate_count_;
  }
  return row;
}

void Table::Insert(std::span<const Key> keys, std::span<const float> weights,
                   OnConflict on_conflict) {
  tiers_.rows().Locate(keys, {}, 0, [&](size_t i, RowId, Entry* row) {
    if (row == nullptr) {
      row = &AddRow(keys[i], FindCandidate(keys[i]));
    } else if (on_conflict == OnConflict::kOverwrite) {
      tiers_.Touch(*row);
    } else {
      return;
    }
    CopyRow(&weights[i * spec_.dim], spec_.dim, row->values());
    spec_.optimizer.AcceptWeights(spec_.dim, row->values());
    RecordUse(*row, {});
  });
}

void Table::Read(std::span<const Key> keys, std::span<float> values, size_t stride,
                 std::span<KeyStats> stats, std::span<const RowId> hints) const {
  const size_t row_size = spec_.row_size();
  tiers_.rows().Locate(keys, hints, row_size, [&](size_t i, RowId, const Entry* row) {
    float* out = &values[i * stride];
    if (row != nullptr) {
      CopyRow(row->values(), row_size, out);
      stats[i] = {row->counts, true};
      return;
    }
    initializer_.FillWeights(keys[i], out);
    initializer_.FillState(out + spec_.dim);
    const RowId id = FindCandidate(keys[i]);
    stats[i] = {id != kNoRow ? tiers_.candidates()->At(id).counts : Counts(), false};
  });
}

void Table::Write(std::span<const Key> keys, std::span<const float> values, size_t stride,
                  std::span<const KeyStats> stats, std::span<const RowId> hints) {
  const size_t row_size = spec_.row_size();
  tiers_.rows().Locate(keys, hints, row_size, [&](size_t i, RowId, Entry* entry) {
    const auto& [counts, has_row] = stats[i];
    if (entry != nullptr) {
      tiers_.Touch(*entry);
    } else {
      const RowId candidate = FindCandidate(keys[i]);
      entry = has_row ? &AddRow(keys[i], candidate) : &TouchCandidate(keys[i], candidate);
    }
    if (has_row) CopyRow(&values[i * stride], row_size, entry->values());
    RecordUse(*entry, {});
    entry->counts = counts;
  });
}

const Entry* Table::Find(Key key) const {
  if (const RowId id = tiers_.rows().Find(key); id != kNoRow) return &tiers_.rows().At(id);
  const RowId id = FindCandidate(key);
  return id != kNoRow ? &tiers_.candidates()->At(id) : nullptr;
}

void Table::Import(const Entry& entry) {
  if (entry.kind == EntryKind::kRow) {
    CopyRow(entry.values(), spec_.row_size(), tiers_.Add(entry).values());
    ++row_count_;
  } else {
    tiers_.ExpectCandidates();
    tiers_.Add(entry);
    ++candidate_count_;
  }
}

Tiers::Edit Table::NoteDeletion(const Entry& entry) {
  --(entry.kind == EntryKind::kRow ? row_count_ : candidate_count_);
  // A long list would cost too much memory. The next save then holds all rows.
  const size_t max_deletions = 64 * tiers_.shards().size() + tiers_.rows().slots() / 16;
  if (history_.deletions.size() >= max_deletions) history_.Forget();
  history_.NoteDeletion(entry.key());
  return Tiers::Edit::kDeleted;
}

absl::StatusOr<uint64_t> Table::Shrink(const ShrinkRule& rule, ShardRange shards) {
  // Decay changes every row, so the next save holds them all.
  if (rule.decay != 1) history_.Forget();
  const uint64_t rows_before = row_count_;
  const auto apply = [&](Entry& entry) {
    const Day day_before = entry.day;
    if (rule.Apply(entry, today_)) {
      if (rule.decay == 1 && entry.day == day_before) return Tiers::Edit::kUnchanged;
      entry.generation = history_.generation;
      return Tiers::Edit::kChanged;
    }
    return NoteDeletion(entry);
  };
  for (uint32_t shard = shards.begin; shard < shards.end; ++shard) {
    PS_RETURN_IF_ERROR(tiers_.Sweep(shard, apply));
  }
  return rows_before - row_count_;
}

absl::Status Table::DeleteIf(absl::FunctionRef<bool(Key)> should_delete, ShardRange shards) {
  const auto apply = [&](Entry& entry) {
    return should_delete(entry.key()) ? NoteDeletion(entry) : Tiers::Edit::kUnchanged;
  };
  for (uint32_t shard = shards.begin; shard < shards.end; ++shard) {
    PS_RETURN_IF_ERROR(tiers_.Sweep(shard, apply));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Key>> Table::ListKeys(uint64_t first_hash, size_t limit) const {
  ShardRange shards = tiers_.shards();
  std::vector<Key> keys;
  const auto note = [&](const Entry& entry) {
    if (Mix(entry.key()) >= first_hash) keys.push_back(entry.key());
    return absl::OkStatus();
  };
  const std::unique_ptr<ColdView> cold = tiers_.ViewCold();
  shards.begin = std::max(shards.begin, ShardOfHash(first_hash));
  for (uint32_t shard = shards.begin; shard < shards.end && keys.size() < limit; ++shard) {
    const auto before = std::ssize(keys);
    for (const EntryStore* store : {&tiers_.rows(), tiers_.candidates()}) {
      if (store == nullptr) continue;
      store->Scan(shard, [&](RowId, const Entry& entry) { note(entry).IgnoreError(); });
    }
    if (cold != nullptr) PS_RETURN_IF_ERROR(ForEach(*cold->Read(shard), note));
    std::ranges::sort(keys.begin() + before, keys.end(), {}, Mix);
    // A key may be in both tiers.
    keys.erase(std::unique(keys.begin() + before, keys.end()), keys.end());
  }
  keys.resize(std::min(keys.size(), limit));
  return keys;
}

void Table::SetSeed(uint64_t seed) {
  spec_.initializer.seed = seed;
  initializer_ = RowInitializer(spec_);
}

void Table::Tune(const TableSpec& spec) {
  spec_.optimizer.lr = spec.optimizer.lr;
  spec_.admission = spec.admission;
  if (spec_.admission != Admission()) tiers_.ExpectCandidates();
}

absl::Status Table::CheckCapacity() const {
  for (const EntryStore* store : {&tiers_.rows(), tiers_.candidates()}) {
    // The last tenth is left for the pushes that were accepted but are not yet applied.
    if (store == nullptr || store->slots() < SlabArena::kCapacity / 10 * 9) continue;
    return absl::ResourceExhaustedError(absl::StrCat(
        "table ", Quoted(spec_.name), " has ", WithCommas(store->slots()),
        " keys in memory, the most that one partition can address. Use more servers, or let them "
        "spill."));
  }
  return absl::OkStatus();
}

void Table::set_entry_counts(const EntryCounts& counts) {
  row_count_ = counts.rows;
  candidate_count_ = counts.candidates;
  if (counts.candidates > 0) tiers_.ExpectCandidates();
}

uint64_t Table::bytes() const {
  return tiers_.bytes() + history_.deletions.capacity() * sizeof(ChangeHistory::Deletion);
}

size_t Table::bytes_per_row() const { return tiers_.rows().entry_bytes() + kIndexBytes; }

}  // namespace parashard
