#include "server/partition/storage.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "checkpoint/format.h"
#include "checkpoint/part.h"
#include "server/spill/pinned.h"

namespace parashard {

absl::StatusOr<uint64_t> Storage::Recover() {
  uint64_t records = 0;
  PS_ASSIGN_OR_RETURN(const PartitionFolder::Replayed replayed, Replay([&] { ++records; }));
  // What was written but not synced before the crash is about to be acknowledged.
  if (context_.options.storage.effective_durability() == Durability::kFsync)
    PS_RETURN_IF_ERROR(folder_->SealLog(replayed.position));
  PS_RETURN_IF_ERROR(OpenLog(replayed.position));
  // Each start adds a file, and those should not pile up either.
  log_offset_ = replayed.bytes + replayed.files * (min_log_growth() / 16);
  return records;
}

absl::Status Storage::RecoverFormat1() {
  // There, one record stands for a whole shrink.
  return Replay([this] { state_.FinishShrink(); }).status();
}

absl::StatusOr<PartitionFolder::Replayed> Storage::Replay(
    const std::function<void()>& after_record) {
  PS_ASSIGN_OR_RETURN(const std::optional<proto::SnapshotT> snapshot, folder_->ReadSnapshot());
  if (snapshot) PS_RETURN_IF_ERROR(Restore(*snapshot));
  PS_ASSIGN_OR_RETURN(
      const PartitionFolder::Replayed replayed,
      folder_->ReadLog(snapshot ? &*snapshot : nullptr, [&](LogRecord record) {
        absl::Status status = state_.Replay(std::move(record));
        after_record();
        if (status.ok()) return status;
        return absl::DataLossError(absl::StrCat("cannot replay a record of the log in ",
                                                folder_->path(), ": ", status.message()));
      }));
  state_.rows().Quiesce();
  PS_RETURN_IF_ERROR(context_.failure.status());
  return replayed;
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
  const std::string live = context_.spill.PathOf(state_.tables().shards());
  PS_RETURN_IF_ERROR(RestorePinned(context_.files, pinned, snapshot.spill, live));
  const std::string context = "restoring " + pinned;
  PS_RETURN_IF_ERROR(At(context, context_.spill.Open(state_.tables())));
  // A large spill would take too long. Its blocks are checked as they are read.
  constexpr uint64_t kMaxBytesToVerify = uint64_t{1} << 30;
  uint64_t bytes = 0;
  for (const auto& file : snapshot.spill) bytes += file->size;
  return bytes <= state_.tables().partition().ShareOf(kMaxBytesToVerify)
             ? At(context, state_.tables().spill()->Verify())
             : absl::OkStatus();
}

absl::Status Storage::RestoreEntries(const proto::SnapshotT& snapshot) {
  auto next_part = snapshot.parts.begin();
  for (Table& table : state_.tables().all()) {
    const proto::PartT& part = **next_part++;
    PS_ASSIGN_OR_RETURN(const PartReader reader,
                        PartReader::Open(context_.files, folder_->SnapshotPath(snapshot.number),
                                         part, table.spec().row_size()));
    const ShardRange own = state_.tables().shards();
    if (part.shard_begin < own.begin || part.shard_end > own.end) {
      return Damaged(folder_->SnapshotPath(snapshot.number), "it holds another partition's shards");
    }
    for (uint32_t shard = part.shard_begin; shard < part.shard_end; ++shard) {
      PS_RETURN_IF_ERROR(ForEach(*reader.Read(shard), [&](const Entry& entry) {
        return state_.rows().Import(table, entry);
      }));
    }
    table.set_entry_counts({part.table_rows, part.table_candidates});
  }
  return absl::OkStatus();
}

absl::Status Storage::OpenLog(uint64_t position) {
  PS_ASSIGN_OR_RETURN(auto file, folder_->NextLogFile(position));
  state_.wal().SwitchTo(std::move(file), position);
  return absl::OkStatus();
}

absl::Status Storage::TakeSnapshot() {
  wants_next_log_ = true;
  absl::Status written;
  StartSnapshot([&](const absl::Status& status) { written = status; });
  state_.rows().Quiesce();
  return written;
}

void Storage::SealLog() {
  if (!state_.wal().is_open()) return;
  state_.wal().Flush();
  if (!context_.failure.status().ok()) return;
  const absl::Status sealed = folder_->SealLog(state_.wal().next_position());
  if (!sealed.ok()) log_(sealed.message());
}

uint64_t Storage::min_log_growth() const {
  const ServerOptions& options = context_.options;
  const uint64_t budget = options.budget();
  const uint64_t whole = budget > 0 ? std::min(options.snapshot_after_bytes, 2 * budget)
                                    : options.snapshot_after_bytes;
  // With 0, each snapshot would call for the next.
  return std::max<uint64_t>(1, state_.tables().partition().ShareOf(whole));
}

void Storage::MaybeSnapshot() {
  const uint64_t grown = state_.wal().bytes_appended() + log_offset_;
  if (grown < min_log_growth()) return;
  uint64_t in_memory = 0;
  for (Table& table : state_.tables().all()) in_memory += table.tiers().slot_bytes();
  const double due =
      std::max<double>(min_log_growth(), context_.options.snapshot_after_sizes * in_memory);
  if (grown < due && !has_turn_) return;
  const bool is_overdue =
      grown >= 1.5 * due || state_.rows().writer(SnapshotKind::kRecovery).is_busy();
  if (is_overdue) {
    if (!has_turn_) wants_next_log_ = true;
  } else if (!has_turn_) {
    if (turn_.is_taken.exchange(true)) return;
    has_turn_ = wants_next_log_ = true;
    // Creating a file means several syncs, for which no request should wait.
    return context_.snapshots.Post([this] {
      PrepareLogFile();
      turn_.wake();
    });
  } else if (wants_next_log_) {
    return;
  }
  StartSnapshot([this, has_turn = std::exchange(has_turn_, false)](const absl::Status& status) {
    if (!status.ok() && context_.failure.status().ok()) {
      log_(absl::StrCat("cannot take a snapshot, so the log goes on growing: ", status.message()));
    }
    if (has_turn) turn_.is_taken = false;
    turn_.wake();
  });
}

void Storage::PrepareLogFile() {
  const std::lock_guard lock(next_log_mutex_);
  if (!wants_next_log_) return;
  absl::StatusOr<std::unique_ptr<WritableFile>> file = folder_->NextLogFile(LogFileId::kUnknown);
  if (context_.failure.Check(file.status())) next_log_ = *std::move(file);
  wants_next_log_ = false;
}

void Storage::StartSnapshot(const std::function<void(const absl::Status&)>& on_done) {
  SnapshotWriter& writer = state_.rows().writer(SnapshotKind::kRecovery);
  writer.Finish();
  PrepareLogFile();
  WriteAheadLog& wal = state_.wal();
  wal.Flush();
  auto paused = state_.rows().Pause();
  if (!context_.failure.status().ok()) return on_done(context_.failure.status());
  wal.SwitchTo(std::move(next_log_), wal.next_position());
  log_offset_ = -static_cast<int64_t>(wal.bytes_appended());

  const auto snapshot = std::make_shared<proto::SnapshotT>(state_.Encode());
  snapshot->number = folder_->last_log();
  snapshot->position = wal.next_position();
  TableSet& tables = state_.tables();
  std::vector<FrozenTable> frozen;
  Spill* spill = nullptr;
  for (Table& table : tables.all()) {
    frozen.emplace_back(table, SnapshotKind::kRecovery);
    if (table.tiers().has_spilled()) spill = tables.spill();
  }
  paused.unlock();
  const std::string draft = folder_->DraftPath(snapshot->number);
  // The pin must see the spill as it is now, so nothing is written there until this has run.
  const auto prepare = [this, draft, spill] {
    PS_RETURN_IF_ERROR(context_.files.CreateFolder(draft).status());
    return spill != nullptr ? spill->Pin(draft + "/spill") : absl::OkStatus();
  };
  const auto commit = [this, draft, spill, snapshot](SnapshotWriter::Parts parts) -> absl::Status {
    snapshot->parts = std::move(parts);
    if (spill != nullptr) {
      PS_RETURN_IF_ERROR(SyncPinned(draft + "/spill"));
      PS_ASSIGN_OR_RETURN(snapshot->spill, DescribePinned(context_.files, draft + "/spill"));
    }
    return folder_->CommitSnapshot(std::move(*snapshot));
  };
  writer.Start(std::move(frozen), tables.shards(), draft, prepare,
               [this, draft, commit, on_done](absl::StatusOr<SnapshotWriter::Parts> parts) {
                 const absl::Status status =
                     parts.ok() ? commit(*std::move(parts)) : parts.status();
                 context_.files.Remove(draft).IgnoreError();
                 on_done(status);
               });
}

}  // namespace parashard
