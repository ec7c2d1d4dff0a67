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

}  // namespace

RowProcessor::RowProcessor(const ServerOptions& options, FileSystem& files, TableSet& tables,
                           SpillOpener& spill, Cancellation& failure)
    : tables_(tables),
      failure_(failure),
      workers_(options.worker_threads),
      snapshots_(SnapshotKind::kRecovery, files, workers_, options.new_executor()),
      saves_(SnapshotKind::kSave, files, workers_, options.new_executor()),
      budget_(options, tables, spill, workers_, {&snapshots_, &saves_},
              [this] { recent_pulls_.Clear(); }) {}

RowProcessor::~RowProcessor() { workers_.Drain(); }

void RowProcessor::Pull(std::vector<RowPart> parts, OnMissing on_missing, Done on_done) {
  const absl::StatusOr<uint64_t> growth = PrepareMemory(parts, /*creates_rows=*/false);
  if (!growth.ok()) return;
  // Zeros are for scoring, which no push follows.
  if (on_missing == OnMissing::kInitialValue && *growth <= budget_.largest_request()) {
    for (RowPart& part : parts) recent_pulls_.Remember(part);
  }
  const WorkExtent extent(parts);
  Run(
      extent, *growth,
      [parts = std::move(parts), on_missing](ShardRange shards) {
        return PullRows(parts, on_missing, shards);
      },
      std::move(on_done));
}

absl::Status RowProcessor::Push(std::vector<PushWork> pushes, const Done& on_done) {
  std::vector<RowPart> all;
  for (const PushWork& push : pushes) all.insert(all.end(), push.parts.begin(), push.parts.end());
  PS_ASSIGN_OR_RETURN(const uint64_t growth, PrepareMemory(all, /*creates_rows=*/true));
  for (PushWork& push : pushes) {
    if (growth > budget_.largest_request()) break;
    for (RowPart& part : push.parts) recent_pulls_.Recall(part);
  }
  const WorkExtent extent(all);
  // No later request can overtake this step, so it is acknowledged before it is applied. If the
  // workers are busy, the reply waits for them, so that clients do not pile up more work.
  const bool acknowledges_early = workers_.is_idle();
  Run(
      extent, growth,
      [pushes = std::move(pushes)](ShardRange shards) { return ApplyStep(pushes, shards); },
      acknowledges_early ? nullptr : on_done);
  if (acknowledges_early && failure_.status().ok()) on_done();
  return absl::OkStatus();
}

absl::Status RowProcessor::Insert(std::vector<RowPart> parts, OnConflict on_conflict,
                                  Done on_done) {
  PS_ASSIGN_OR_RETURN(const uint64_t growth, PrepareMemory(parts, /*creates_rows=*/true));
  const WorkExtent extent(parts);
  Run(
      extent, growth,
      [parts = std::move(parts), on_conflict](ShardRange shards) {
        return InsertRows(parts, on_conflict, shards);
      },
      std::move(on_done));
  return absl::OkStatus();
}

void RowProcessor::Fetch(const RowPart& part, Done on_done) {
  const absl::StatusOr<uint64_t> growth = PrepareMemory({&part, 1}, /*creates_rows=*/false);
  if (!growth.ok()) return;
  const WorkExtent extent({&part, 1});
  Run(
      extent, *growth, [part](ShardRange shards) { return FetchRows(part, shards); },
      std::move(on_done));
}

absl::Status RowProcessor::WriteBack(const RowPart& part, Done on_done) {
  // The GPU pass may have used a stricter admission rule than the table has by now.
  if (part.table->tiers().candidates() == nullptr && HasCandidates(part)) {
    const auto paused = Pause();
    part.table->tiers().ExpectCandidates();
  }
  PS_ASSIGN_OR_RETURN(const uint64_t growth, PrepareMemory({&part, 1}, /*creates_rows=*/true));
  const WorkExtent extent({&part, 1});
  Run(
      extent, growth, [part](ShardRange shards) { return WriteRowsBack(part, shards); },
      std::move(on_done));
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> RowProcessor::PrepareMemory(std::span<const RowPart> parts,
                                                     bool creates_rows) {
  uint64_t growth = 0;
  for (const RowPart& part : parts) {
    if (!creates_rows && !part.table->tiers().has_spilled()) continue;
    growth += part.keys.As<Key>().size() * part.table->bytes_per_row();
  }
  if (growth == 0 || growth > budget_.largest_request()) return growth;
  if (!failure_.Check(budget_.EnsureFree(growth))) return failure_.status();
  return growth;
}

void RowProcessor::Run(const WorkExtent& extent, uint64_t growth, const Work& work, Done on_done) {
  const ShardRange owned = tables_.shards();
  const uint32_t pieces = std::min<uint64_t>(
      owned.size(), 1 + (growth - std::min<uint64_t>(growth, 1)) / budget_.largest_request());
  for (uint32_t index = 0; index < pieces; ++index) {
    const uint64_t share = growth / pieces;
    if (growth > budget_.largest_request()) {
      workers_.Drain();
      if (!failure_.Check(budget_.EnsureFree(share))) return;
    }
    budget_.Reserve(share);
    workers_.Submit(
        owned, extent,
        [this, work, piece = owned.Piece(index, pieces)](ShardRange slice) {
          const ShardRange both{std::max(slice.begin, piece.begin), std::min(slice.end, piece.end)};
          if (both.begin < both.end) failure_.Check(work(both));
        },
        [this, share, on_done = index + 1 == pieces ? std::exchange(on_done, nullptr) : nullptr] {
          budget_.Release(share);
          if (on_done && failure_.status().ok()) on_done();
        });
  }
}

absl::Status RowProcessor::Import(Table& table, const Entry& entry) {
  if (import_bytes_left_ < table.bytes_per_row()) {
    import_bytes_left_ = std::max<uint64_t>(table.bytes_per_row(), 64 << 10);
    if (!failure_.Check(budget_.EnsureFree(import_bytes_left_))) return failure_.status();
    PS_RETURN_IF_ERROR(table.CheckCapacity());
  }
  import_bytes_left_ -= table.bytes_per_row();
  table.Import(entry);
  return absl::OkStatus();
}

void RowProcessor::Quiesce() {
  workers_.Drain();
  snapshots_.Finish();
  saves_.Finish();
  recent_pulls_.Clear();
}

}  // namespace parashard
