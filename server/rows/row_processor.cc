#include "server/rows/row_processor.h"

#include <algorithm>
#include <utility>

#include "communicator/client/whole_rows.h"

namespace parashard {
namespace {

bool HasCandidates(const RowPart& whole_rows) {
  const size_t width = WholeRowSize(whole_rows.table->spec().row_size());
  for (size_t i = 0; i < whole_rows.keys.As<Key>().size(); ++i) {
    if (TailOf(whole_rows.values.As<float>(), width, i).is_admitted == 0) return true;
  }
  return false;
}

// The most memory that work on `parts` adds. A read adds only what it brings back from the spill.
uint64_t GrowthBy(std::span<const RowPart> parts, bool creates_rows) {
  uint64_t growth = 0;
  for (const RowPart& part : parts) {
    if (!creates_rows && !part.table->tiers().has_spilled()) continue;
    growth += part.keys.As<Key>().size() * part.table->bytes_per_row();
  }
  return growth;
}

}  // namespace

RowProcessor::RowProcessor(const PartitionContext& context, TableSet& tables)
    : tables_(tables),
      failure_(context.failure),
      snapshots_(SnapshotKind::kRecovery, context.files, mutex_, context.snapshots),
      saves_(SnapshotKind::kSave, context.files, mutex_, context.saves),
      budget_(context.options, tables, context.spill, mutex_, snapshots_, saves_,
              [this] { recent_pulls_.Clear(); }) {}

void RowProcessor::Push(std::vector<PushWork> step) {
  ApplyPushes();
  unapplied_ = std::move(step);
}

void RowProcessor::ApplyPushes() {
  if (unapplied_.empty()) return;
  std::vector<PushWork> step = std::exchange(unapplied_, {});
  uint64_t growth = 0;
  for (const PushWork& push : step) growth += GrowthBy(push.parts, /*creates_rows=*/true);
  const auto recall = [&] {
    for (PushWork& push : step) {
      for (RowPart& part : push.parts) recent_pulls_.Recall(part);
    }
  };
  Run(growth, [&](ShardRange shards) { return ApplyStep(step, shards); }, recall).IgnoreError();
}

absl::Status RowProcessor::Pull(std::vector<RowPart> parts, OnMissing on_missing) {
  ApplyPushes();
  const auto remember = [&] {
    // Zeros are for scoring, which no push follows.
    if (on_missing == OnMissing::kZeros) return;
    for (RowPart& part : parts) recent_pulls_.Remember(part);
  };
  return Run(
      GrowthBy(parts, /*creates_rows=*/false),
      [&](ShardRange shards) { return PullRows(parts, on_missing, shards); }, remember);
}

absl::Status RowProcessor::Insert(std::span<const RowPart> parts, OnConflict on_conflict) {
  ApplyPushes();
  return Run(GrowthBy(parts, /*creates_rows=*/true),
             [&](ShardRange shards) { return InsertRows(parts, on_conflict, shards); });
}

absl::Status RowProcessor::Fetch(const RowPart& part) {
  ApplyPushes();
  return Run(GrowthBy({&part, 1}, /*creates_rows=*/false),
             [&](ShardRange shards) { return FetchRows(part, shards); });
}

absl::Status RowProcessor::WriteBack(const RowPart& part) {
  // The GPU pass may have used a stricter admission rule than the table has by now.
  if (const auto paused = Pause();
      part.table->tiers().candidates() == nullptr && HasCandidates(part)) {
    part.table->tiers().ExpectCandidates();
  }
  return Run(GrowthBy({&part, 1}, /*creates_rows=*/true),
             [&](ShardRange shards) { return WriteRowsBack(part, shards); });
}

absl::Status RowProcessor::Sweep(absl::FunctionRef<absl::Status()> work) {
  ApplyPushes();
  budget_.AwaitPin();
  recent_pulls_.Clear();
  // The copies that it makes for snapshots count against the budget too.
  return Run(/*growth=*/1, [&](ShardRange) { return work(); });
}

absl::Status RowProcessor::Run(uint64_t growth, Work work, absl::FunctionRef<void()> before) {
  PS_RETURN_IF_ERROR(failure_.status());
  const ShardRange shards = tables_.shards();
  const uint32_t pieces = std::min<uint64_t>(shards.size(), 1 + growth / budget_.largest_request());
  for (uint32_t index = 0; index < pieces; ++index) {
    if (growth > 0 && !failure_.Check(budget_.EnsureFree(growth / pieces)))
      return failure_.status();
    if (pieces == 1) before();
    const std::lock_guard lock(mutex_);
    if (!failure_.Check(work(shards.Piece(index, pieces)))) return failure_.status();
  }
  return absl::OkStatus();
}

absl::Status RowProcessor::Import(Table& table, const Entry& entry) {
  if (import_bytes_left_ < table.bytes_per_row()) {
    import_bytes_left_ = std::max(table.bytes_per_row(), tables_.share().Of(64 << 10));
    if (!failure_.Check(budget_.EnsureFree(import_bytes_left_))) return failure_.status();
    PS_RETURN_IF_ERROR(table.CheckCapacity());
  }
  import_bytes_left_ -= table.bytes_per_row();
  table.Import(entry);
  return absl::OkStatus();
}

std::unique_lock<std::mutex> RowProcessor::Pause() {
  ApplyPushes();
  return std::unique_lock(mutex_);
}

void RowProcessor::Quiesce() {
  ApplyPushes();
  snapshots_.Finish();
  saves_.Finish();
  recent_pulls_.Clear();
}

}  // namespace parashard
