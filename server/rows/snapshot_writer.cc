#include "server/rows/snapshot_writer.h"

#include <limits>
#include <utility>

#include "common/text.h"
#include "table/optimizer/kernels.h"

namespace parashard {
namespace {

absl::Status CheckFinite(const TableSpec& spec, const Entry& entry) {
  if (entry.kind != EntryKind::kRow) return absl::OkStatus();
  const std::span<const float> row(entry.values(), spec.row_size());
  if (FindOutOfRange(row, std::numeric_limits<float>::max()) == row.size()) return absl::OkStatus();
  return Refused("table ", Quoted(spec.name), " has diverged: the row of key ", entry.key(),
                 " is not finite. Lower the learning rate.");
}

}  // namespace

void SnapshotWriter::Start(std::vector<FrozenTable> tables, ShardRange shards, std::string folder,
                           Prepare prepare, Done on_done) {
  const std::lock_guard lock(mutex_);
  work_ = std::make_unique<Work>(std::move(tables), shards, std::move(folder), std::move(prepare),
                                 std::move(on_done));
  is_preparing_ = work_->prepare != nullptr;
  work_->next_shard = shards.begin;
  is_busy_ = true;
  executor_.Post([this] { RunInBackground(); });
}

void SnapshotWriter::RunInBackground() {
  {
    const std::lock_guard lock(mutex_);
    if (is_busy_) WriteSome();
    if (is_busy_) executor_.Post([this] { RunInBackground(); });
  }
  ++writes_;
  writes_.notify_all();
}

void SnapshotWriter::Advance() {
  // Waiting for the mutex could last until the very end, as the background takes it again at once.
  const uint32_t writes = writes_;
  if (!is_busy_) return;
  if (const std::unique_lock lock(mutex_, std::try_to_lock); !lock.owns_lock()) {
    writes_.wait(writes);
  } else if (is_busy_) {
    WriteSome();
  }
}

void SnapshotWriter::Finish() {
  const std::lock_guard lock(mutex_);
  while (is_busy_) WriteSome();
}

void SnapshotWriter::WriteSome() {
  constexpr size_t kBytesPerWrite = 1 << 20;
  constexpr int kShardsPerWrite = 64;
  Work& work = *work_;
  if (is_preparing_) {
    work.status = work.prepare();
    is_preparing_ = false;
  } else if (work.parts.size() == work.tables.size()) {
    const std::unique_ptr<Work> done = std::move(work_);
    done->tables.clear();
    done->on_done(done->status.ok() ? absl::StatusOr<Parts>(std::move(done->parts)) : done->status);
    is_busy_ = false;
  } else if (FrozenTable& table = work.tables[work.parts.size()];
             work.next_shard == work.shards.end) {
    absl::StatusOr<proto::PartT> part = work.status.ok() ? FinishPart(table) : work.status;
    work.status = part.status();
    work.parts.push_back(part.ok() ? std::make_unique<proto::PartT>(*std::move(part)) : nullptr);
    work.writer.reset();
    work.next_shard = work.shards.begin;
  } else {
    size_t bytes = 0;
    for (int i = 0;
         i < kShardsPerWrite && bytes < kBytesPerWrite && work.next_shard < work.shards.end; ++i) {
      const uint32_t shard = work.next_shard++;
      std::unique_lock paused(rows_mutex_);
      EntryList taken = table.Take(shard);
      paused.unlock();
      bytes += taken.view().size();
      if (work.status.ok()) work.status = WriteShard(table, shard, std::move(taken));
    }
  }
}

absl::Status SnapshotWriter::WriteShard(const FrozenTable& table, uint32_t shard, EntryList taken) {
  Work& work = *work_;
  if (work.writer == nullptr) {
    PS_ASSIGN_OR_RETURN(work.writer, PartWriter::Create(files_, work.folder, work.parts.size(),
                                                        table.spec().row_size(), work.shards));
  }
  // A snapshot for recovery is never merged with another, so it need not be sorted.
  if (kind_ == SnapshotKind::kRecovery) return work.writer->AppendAll(shard, taken);
  return ForEach(*table.Read(shard, std::move(taken)), [&](const Entry& entry) {
    PS_RETURN_IF_ERROR(CheckFinite(table.spec(), entry));
    return work.writer->Append(shard, entry);
  });
}

absl::StatusOr<proto::PartT> SnapshotWriter::FinishPart(const FrozenTable& table) {
  PS_ASSIGN_OR_RETURN(proto::PartT part, work_->writer->Finish());
  part.is_delta = table.is_delta();
  part.table_rows = table.entry_counts().rows;
  part.table_candidates = table.entry_counts().candidates;
  return part;
}

}  // namespace parashard
