#include "server/engine/row_engine.h"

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

RowEngine::RowEngine(const ServerOptions& options, FileSystem& files, TableSet& tables,
                     SpillOpener& spill, Cancellation& failure)
    : tables_(tables),
      failure_(failure),
      lanes_(options.lanes),
      snapshots_(SnapshotKind::kSnapshot, files, lanes_, options.new_executor()),
      saves_(SnapshotKind::kSave, files, lanes_, options.new_executor()),
      budget_(options, tables, spill, lanes_, {&snapshots_, &saves_},
              [this] { recent_pulls_.Clear(); }) {}

RowEngine::~RowEngine() { lanes_.Drain(); }

void RowEngine::Pull(std::vector<RowPart> parts, OnMissing missing, Done on_done) {
  const absl::StatusOr<uint64_t> growth = Reserve(parts, /*creates_rows=*/false);
  if (!growth.ok()) return;
  // Zeros are for scoring, which no push follows.
  if (missing == OnMissing::kInitialValue && *growth <= budget_.largest_request()) {
    for (RowPart& part : parts) recent_pulls_.Remember(part);
  }
  const Extent extent(parts);
  Run(
      extent, *growth,
      [parts = std::move(parts), missing](ShardRange shards) {
        return PullRows(parts, missing, shards);
      },
      std::move(on_done));
}

absl::Status RowEngine::Step(std::vector<PushWork> pushes, const Done& on_done) {
  std::vector<RowPart> all;
  for (const PushWork& push : pushes) all.insert(all.end(), push.parts.begin(), push.parts.end());
  PS_ASSIGN_OR_RETURN(const uint64_t growth, Reserve(all, /*creates_rows=*/true));
  for (PushWork& push : pushes) {
    if (growth > budget_.largest_request()) break;
    for (RowPart& part : push.parts) recent_pulls_.Recall(part);
  }
  const Extent extent(all);
  // Nothing can overtake the step now, so its client need not wait for it, unless it would only
  // pile more work on busy lanes.
  const bool answers_early = lanes_.is_idle();
  Run(
      extent, growth,
      [pushes = std::move(pushes)](ShardRange shards) { return ApplyStep(pushes, shards); },
      answers_early ? nullptr : on_done);
  if (answers_early && failure_.status().ok()) on_done();
  return absl::OkStatus();
}

absl::Status RowEngine::Insert(std::vector<RowPart> parts, OnConflict existing, Done on_done) {
  PS_ASSIGN_OR_RETURN(const uint64_t growth, Reserve(parts, /*creates_rows=*/true));
  const Extent extent(parts);
  Run(
      extent, growth,
      [parts = std::move(parts), existing](ShardRange shards) {
        return InsertRows(parts, existing, shards);
      },
      std::move(on_done));
  return absl::OkStatus();
}

void RowEngine::Fetch(const RowPart& part, Done on_done) {
  const absl::StatusOr<uint64_t> growth = Reserve({&part, 1}, /*creates_rows=*/false);
  if (!growth.ok()) return;
  const Extent extent({&part, 1});
  Run(
      extent, *growth, [part](ShardRange shards) { return FetchRows(part, shards); },
      std::move(on_done));
}

absl::Status RowEngine::WriteBack(const RowPart& part, Done on_done) {
  // The pass may go by a stricter admission than the table has by now.
  if (part.table->tiers().candidates() == nullptr && HasCandidates(part)) {
    const auto paused = Pause();
    part.table->tiers().ExpectCandidates();
  }
  PS_ASSIGN_OR_RETURN(const uint64_t growth, Reserve({&part, 1}, /*creates_rows=*/true));
  const Extent extent({&part, 1});
  Run(
      extent, growth, [part](ShardRange shards) { return WriteRowsBack(part, shards); },
      std::move(on_done));
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> RowEngine::Reserve(std::span<const RowPart> parts, bool creates_rows) {
  uint64_t growth = 0;
  for (const RowPart& part : parts) {
    if (!creates_rows && !part.table->tiers().has_spilled()) continue;
    growth += part.keys.As<Key>().size() * part.table->bytes_per_row();
  }
  if (growth == 0 || growth > budget_.largest_request()) return growth;
  if (!failure_.Check(budget_.MakeRoom(growth))) return failure_.status();
  return growth;
}

void RowEngine::Run(const Extent& extent, uint64_t growth, const Work& work, Done on_done) {
  const ShardRange owned = tables_.shards();
  const uint32_t pieces = std::min<uint64_t>(
      owned.size(), 1 + (growth - std::min<uint64_t>(growth, 1)) / budget_.largest_request());
  for (uint32_t index = 0; index < pieces; ++index) {
    const uint64_t share = growth / pieces;
    if (growth > budget_.largest_request()) {
      lanes_.Drain();
      if (!failure_.Check(budget_.MakeRoom(share))) return;
    }
    budget_.Lend(share);
    lanes_.Submit(
        owned, extent,
        [this, work, piece = owned.Piece(index, pieces)](ShardRange lane) {
          const ShardRange both{std::max(lane.begin, piece.begin), std::min(lane.end, piece.end)};
          if (both.begin < both.end) failure_.Check(work(both));
        },
        [this, share, on_done = index + 1 == pieces ? std::exchange(on_done, nullptr) : nullptr] {
          budget_.Return(share);
          if (on_done && failure_.status().ok()) on_done();
        });
  }
}

absl::Status RowEngine::Import(Table& table, const Entry& entry) {
  if (import_room_ < table.bytes_per_row()) {
    import_room_ = std::max<uint64_t>(table.bytes_per_row(), 64 << 10);
    if (!failure_.Check(budget_.MakeRoom(import_room_))) return failure_.status();
    PS_RETURN_IF_ERROR(table.CheckRoom());
  }
  import_room_ -= table.bytes_per_row();
  table.Import(entry);
  return absl::OkStatus();
}

void RowEngine::Quiesce() {
  lanes_.Drain();
  snapshots_.Finish();
  saves_.Finish();
  recent_pulls_.Clear();
}

}  // namespace parashard
