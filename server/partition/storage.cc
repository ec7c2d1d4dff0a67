#include "server/partition/storage.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "server/partition/snapshot.h"

namespace parashard {

Storage::~Storage() {
  if (!holds_turn_) return;
  turn_.is_taken = false;
  turn_.wake();
}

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
  if (snapshot) {
    PS_RETURN_IF_ERROR(
        RestoreSnapshot(context_, state_, folder_->SnapshotPath(snapshot->number), *snapshot));
  }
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
  return std::max<uint64_t>(1, state_.tables().share().Of(whole));
}

void Storage::MaybeSnapshot() {
  const uint64_t grown = state_.wal().bytes_appended() + log_offset_;
  if (grown < min_log_growth()) return;
  uint64_t in_memory = 0;
  for (Table& table : state_.tables().all()) in_memory += table.tiers().slot_bytes();
  const double due =
      std::max<double>(min_log_growth(), context_.options.snapshot_after_sizes * in_memory);
  if (grown < due && !has_turn_) return;
  // The writer may also be busy with a copy for another server, which the log can wait for.
  const bool is_busy = state_.rows().writer(SnapshotKind::kRecovery).is_busy();
  if (is_busy && !is_writing_) return;
  const bool is_overdue = grown >= 1.5 * due || is_busy;
  if (is_overdue) {
    if (!has_turn_) wants_next_log_ = true;
  } else if (!has_turn_) {
    if (turn_.is_taken.exchange(true)) return;
    holds_turn_ = true;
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
    if (has_turn && holds_turn_.exchange(false)) turn_.is_taken = false;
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
  state_.rows().ApplyPushes();
  if (!context_.failure.status().ok()) return on_done(context_.failure.status());
  wal.SwitchTo(std::move(next_log_), wal.next_position());
  log_offset_ = -static_cast<int64_t>(wal.bytes_appended());

  const uint64_t number = folder_->last_log();
  const std::string draft = folder_->DraftPath(number);
  is_writing_ = true;
  WriteSnapshot(context_.files, state_, draft,
                [this, number, draft, on_done](absl::StatusOr<proto::SnapshotT> snapshot) {
                  absl::Status status = snapshot.status();
                  if (status.ok()) {
                    snapshot->number = number;
                    status = folder_->CommitSnapshot(*std::move(snapshot));
                  }
                  context_.files.Remove(draft).IgnoreError();
                  is_writing_ = false;
                  on_done(status);
                });
}

}  // namespace parashard
