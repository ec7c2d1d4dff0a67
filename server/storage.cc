#include "server/storage.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "checkpoint/part.h"
#include "common/text.h"
#include "server/spill/pinned.h"

namespace parashard {

Storage::~Storage() {
  state_.rows().writer(SnapshotKind::kRecovery).Stop();
  WriteAheadLog& wal = state_.wal();
  if (!wal.is_open() || !failure_.status().ok()) return;
  const absl::Status sealed = folder_->SealLog(wal.next_position());
  if (!sealed.ok()) runtime_.log(sealed.message());
}

absl::Status Storage::Recover() {
  if (!options_.storage.has_log()) return absl::OkStatus();
  const Seconds start = runtime_.clock.Now();
  PS_ASSIGN_OR_RETURN(const std::optional<proto::SnapshotT> snapshot, folder_->ReadSnapshot());
  if (snapshot) PS_RETURN_IF_ERROR(Restore(*snapshot));
  uint64_t records = 0;
  uint64_t in_flight = 0;
  PS_ASSIGN_OR_RETURN(
      const ServerFolder::Replayed replayed,
      folder_->ReadLog(snapshot ? &*snapshot : nullptr, [&](LogRecord record) {
        // Reading is faster than applying, and must not run far ahead.
        constexpr uint64_t kMaxInFlight = 8 << 20;
        for (const Buffer& frame : record) in_flight += frame.size();
        if (in_flight > kMaxInFlight) {
          state_.rows().Quiesce();
          in_flight = 0;
        }
        absl::Status status = state_.Replay(std::move(record));
        ++records;
        if (status.ok()) return status;
        return absl::DataLossError(absl::StrCat("cannot replay a record of the log in ",
                                                folder_->path(), ": ", status.message()));
      }));
  state_.rows().Quiesce();
  PS_RETURN_IF_ERROR(failure_.status());
  // What was written but not synced before the crash is about to be acknowledged.
  if (options_.storage.effective_durability() == Durability::kFsync)
    PS_RETURN_IF_ERROR(folder_->SealLog(replayed.position));
  PS_RETURN_IF_ERROR(NextLogFile(replayed.position));
  // Each start adds a file, and those should not pile up either.
  log_offset_ = replayed.bytes + replayed.files * (min_log_growth() / 16);
  if (state_.tables().size() == 0) return absl::OkStatus();
  uint64_t rows = 0;
  for (const Table& table : state_.tables().all()) rows += table.entry_counts().rows;
  runtime_.log(absl::StrCat("recovered ", Counted(rows, "row"), " from ", folder_->path(), " in ",
                            FormatSeconds(runtime_.clock.Now() - start), ", replaying ",
                            Counted(records, "record")));
  return absl::OkStatus();
}

absl::Status Storage::Restore(const proto::SnapshotT& snapshot) {
  const std::string manifest = folder_->SnapshotPath(snapshot.number) + "/manifest";
  PS_RETURN_IF_ERROR(RestoreSpill(snapshot));
  PS_RETURN_IF_ERROR(At(manifest, state_.tables().Restore(*snapshot.tables)));
  PS_RETURN_IF_ERROR(RestoreEntries(snapshot));
  return At(manifest, state_.RestoreClients(snapshot));
}

absl::Status Storage::RestoreSpill(const proto::SnapshotT& snapshot) {
  if (snapshot.spill.empty()) return absl::OkStatus();
  const std::string pinned = folder_->SnapshotPath(snapshot.number) + "/spill";
  PS_RETURN_IF_ERROR(RestorePinned(runtime_.files, pinned, snapshot.spill, folder_->spill_path()));
  const std::string context = "restoring " + pinned;
  PS_RETURN_IF_ERROR(At(context, spill_.Open(state_.tables())));
  // A large spill would take too long. Its blocks are checked as they are read.
  constexpr uint64_t kMaxBytesToVerify = uint64_t{1} << 30;
  uint64_t bytes = 0;
  for (const auto& file : snapshot.spill) bytes += file->size;
  return bytes <= kMaxBytesToVerify ? At(context, state_.tables().spill()->Verify())
                                    : absl::OkStatus();
}

absl::Status Storage::RestoreEntries(const proto::SnapshotT& snapshot) {
  auto next_part = snapshot.parts.begin();
  for (Table& table : state_.tables().all()) {
    const proto::PartT& part = **next_part++;
    PS_ASSIGN_OR_RETURN(const PartReader reader,
                        PartReader::Open(runtime_.files, folder_->SnapshotPath(snapshot.number),
                                         part, table.spec().row_size()));
    for (uint32_t shard = part.shard_begin; shard < part.shard_end; ++shard) {
      PS_RETURN_IF_ERROR(ForEach(*reader.Read(shard), [&](const Entry& entry) {
        return state_.rows().Import(table, entry);
      }));
    }
    table.set_entry_counts({part.table_rows, part.table_candidates});
  }
  return absl::OkStatus();
}

absl::Status Storage::NextLogFile(uint64_t position) {
  PS_ASSIGN_OR_RETURN(auto file, folder_->NextLogFile(position));
  state_.wal().SwitchTo(std::move(file), position);
  return absl::OkStatus();
}

uint64_t Storage::min_log_growth() const {
  const uint64_t budget = options_.budget();
  return budget > 0 ? std::min(options_.snapshot_after_bytes, 2 * budget)
                    : options_.snapshot_after_bytes;
}

void Storage::MaybeSnapshot() {
  const WriteAheadLog& wal = state_.wal();
  const uint64_t grown = wal.bytes_written() + log_offset_;
  if (!wal.is_open() || grown < min_log_growth()) return;
  uint64_t in_memory = 0;
  for (Table& table : state_.tables().all()) in_memory += table.tiers().slot_bytes();
  if (grown < options_.snapshot_after_sizes * in_memory) return;
  StartSnapshot([this](const absl::Status& status) {
    if (status.ok() || !failure_.status().ok()) return;
    runtime_.log(
        absl::StrCat("cannot take a snapshot, so the log goes on growing: ", status.message()));
  });
}

void Storage::StartSnapshot(const std::function<void(const absl::Status&)>& on_done) {
  SnapshotWriter& writer = state_.rows().writer(SnapshotKind::kRecovery);
  writer.Finish();
  WriteAheadLog& wal = state_.wal();
  TableSet& tables = state_.tables();
  auto paused = state_.rows().Pause();
  wal.Flush();
  if (failure_.status().ok()) failure_.Check(NextLogFile(wal.next_position()));
  if (!failure_.status().ok()) return on_done(failure_.status());
  log_offset_ = -static_cast<int64_t>(wal.bytes_written());

  const auto snapshot = std::make_shared<proto::SnapshotT>();
  snapshot->number = folder_->last_log();
  snapshot->position = wal.next_position();
  snapshot->tables = tables.Encode();
  snapshot->sessions = state_.sessions().Encode();
  snapshot->groups = state_.groups().Encode();
  state_.leases().Encode(*snapshot);
  const std::string draft = folder_->DraftPath(snapshot->number);
  const auto finish = [this, draft, on_done](const absl::Status& status) {
    runtime_.files.Remove(draft).IgnoreError();
    on_done(status);
  };
  if (const absl::Status pinned = PinSpill(draft, *snapshot); !pinned.ok()) return finish(pinned);
  std::vector<FrozenTable> frozen;
  for (Table& table : tables.all())
    frozen.emplace_back(table, SnapshotKind::kRecovery, tables.shards());
  paused.clear();
  writer.Start(std::move(frozen), tables.shards(), draft,
               [this, snapshot, finish](absl::StatusOr<SnapshotWriter::Parts> parts) {
                 if (!parts.ok()) return finish(parts.status());
                 snapshot->parts = *std::move(parts);
                 finish(folder_->CommitSnapshot(std::move(*snapshot)));
               });
}

absl::Status Storage::PinSpill(const std::string& draft, proto::SnapshotT& snapshot) {
  PS_RETURN_IF_ERROR(runtime_.files.CreateFolder(draft).status());
  const auto has_spilled = [](const auto& table) { return table->has_spilled; };
  if (std::ranges::none_of(snapshot.tables->tables, has_spilled)) return absl::OkStatus();
  PS_RETURN_IF_ERROR(state_.tables().spill()->Pin(draft + "/spill"));
  PS_ASSIGN_OR_RETURN(snapshot.spill, DescribePinned(runtime_.files, draft + "/spill"));
  return absl::OkStatus();
}

void Storage::ClearTables(uint64_t client) {
  state_.Clear(client);
  if (!spill_.path().empty()) failure_.Check(runtime_.files.Remove(spill_.path()));
}

// A load cannot be a log record, as the checkpoint may be gone when the log is replayed. So a
// snapshot follows it. Until that is committed, a crash brings back the previous tables.
void Storage::Load(uint64_t client, Change change) {
  const proto::LoadT load = *change.request.operation.AsLoad();
  std::optional<CheckpointReader> checkpoint;
  if (!load.version.empty()) {
    absl::StatusOr<CheckpointReader> opened = state_.checkpoints().Open(load.version, load.id);
    if (!opened.ok()) return state_.RefuseAndLog(client, std::move(change), opened.status());
    checkpoint = *std::move(opened);
  }
  ClearTables(client);
  const absl::Status loaded = checkpoint && failure_.status().ok()
                                  ? state_.checkpoints().Load(*checkpoint)
                                  : absl::OkStatus();
  if (!loaded.ok() && state_.wal().is_open()) {
    // The folder still has the tables from before, and the next start will bring them back.
    state_.RefuseAndLog(client, std::move(change), loaded);
    state_.wal().Flush();
    return failure_.Cancel(
        At("a checkpoint could not be read to its end. Start the server again, and it will have "
           "the tables from before",
           loaded));
  }
  if (!loaded.ok()) ClearTables(client);
  state_.tables().last_load = {load.epoch, load.owner, std::string(loaded.message())};
  change.reply->SetResult(loaded.ok() ? absl::StatusOr<Message>(Message{}) : loaded);
  if (state_.wal().is_open()) {
    StartSnapshot([this](const absl::Status& status) { failure_.Check(status); });
    state_.rows().Quiesce();
  }
  if (failure_.status().ok()) change.reply->Release();
}

}  // namespace parashard
