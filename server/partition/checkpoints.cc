#include "server/partition/checkpoints.h"

#include <algorithm>
#include <vector>

#include "common/flat.h"
#include "common/io/url.h"
#include "common/random.h"
#include "common/telemetry/metrics.h"
#include "server/config/allowed_folders.h"

namespace parashard {
namespace {

std::string_view HowToShare(const std::string& folder) {
  return IsUrl(folder) ? "Give all servers and trainers the same AWS_ variables."
                       : "Put checkpoints on a file system that all hosts mount.";
}

}  // namespace

absl::Status CheckFolder(FileSystem& files, const ServerOptions& options,
                         const proto::CheckFolderT& check) {
  PS_RETURN_IF_ERROR(CheckAllowed(check.folder, options.allowed_folders));
  if (check.probe.find('/') != std::string::npos) return Invalid("a probe is a file's name");
  const std::string probe = absl::StrCat(check.folder, "/", check.probe);
  if (const absl::Status seen = files.Open(probe).status(); !seen.ok()) {
    return Refused("it does not share the folder ", check.folder, " with trainer 0 (",
                   seen.message(), "). ", HowToShare(check.folder));
  }
  const std::string own = absl::StrCat(probe, "-", absl::Hex(UniqueId()));
  const absl::Status written = files.WriteFile(own, "probe");
  files.Remove(own).IgnoreError();
  return written;
}

absl::StatusOr<CheckpointReader> OpenCheckpoint(FileSystem& files, const ServerOptions& options,
                                                const std::string& version, uint64_t id) {
  PS_RETURN_IF_ERROR(CheckAllowed(version, options.allowed_folders));
  PS_ASSIGN_OR_RETURN(CheckpointReader checkpoint, CheckpointReader::Open(files, version));
  if (checkpoint.manifest().id == id) return checkpoint;
  return Refused("it finds another checkpoint in ", version, " than the client does. ",
                 HowToShare(version));
}

absl::Status Checkpoints::BeginSave(const proto::BeginSaveT& save) {
  PS_RETURN_IF_ERROR(CheckAllowed(save.folder, options_.allowed_folders));
  SnapshotWriter& writer = rows_.writer(SnapshotKind::kSave);
  writer.Finish();
  std::vector<FrozenTable> frozen;
  const auto header = std::make_shared<proto::TableReplyT>();
  {
    const auto paused = rows_.Pause();
    for (Table& table : tables_.all()) {
      const bool has_base = std::ranges::count(save.parent_tables, table.spec().name) > 0;
      frozen.emplace_back(table, SnapshotKind::kSave,
                          has_base ? tables_.GenerationOf(save.parent_id) : std::nullopt);
    }
    *header = tables_.Describe();
    tables_.MarkSave(save.id);
  }
  constexpr size_t kRemembered = 8;
  if (saves_.size() == kRemembered) saves_.pop_front();
  const auto reply = saves_.emplace_back(save.id, std::make_shared<CachedReply>(wal_)).second;
  writer.Start(
      std::move(frozen), tables_.shards(), save.folder, /*prepare=*/nullptr,
      [header, reply, time = last_save_time_](absl::StatusOr<SnapshotWriter::Parts> parts) {
        if (!parts.ok()) return reply->SendWhenDurable(parts.status());
        header->parts = *std::move(parts);
        *time = UnixTime();
        reply->SendWhenDurable(Message{Pack(*header)});
      });
  return absl::OkStatus();
}

void Checkpoints::AwaitSave(uint64_t id, const PartitionResponder& responder) const {
  for (const auto& [known, reply] : saves_) {
    if (known != id) continue;
    reply->Attach(responder);
    return;
  }
  proto::TableReplyT restarted;
  restarted.was_restarted = true;
  responder.Reply(Message{Pack(restarted)});
}

absl::Status Checkpoints::Load(const CheckpointReader& checkpoint) {
  tables_.SetDate(checkpoint.manifest().day);
  for (size_t index = 0; index < checkpoint.tables().size(); ++index) {
    Table& table = tables_.Add(checkpoint.tables()[index]);
    PS_RETURN_IF_ERROR(checkpoint.Read(
        index, tables_.shards(), [&](const Entry& entry) { return rows_.Import(table, entry); }));
  }
  // So the next save can be a delta of this one.
  tables_.MarkSave(checkpoint.manifest().id);
  return absl::OkStatus();
}

}  // namespace parashard
