#include "server/rows/spill_opener.h"

#include <filesystem>
#include <utility>

#include "common/text.h"

namespace parashard {

SpillOpener::SpillOpener(const ServerOptions& options, const ServerFolder* folder, Logger log,
                         Cancellation& failure)
    : options_(options), folder_(folder), log_(std::move(log)), failure_(failure) {
  TemporaryFolder::RemoveAbandoned(options.temporary_folders);
}

std::string SpillOpener::root() const {
  if (folder_ != nullptr) return folder_->spill_path();
  const std::lock_guard lock(mutex_);
  return temporary_ != nullptr ? temporary_->spill_path() : "";
}

std::string SpillOpener::PathOf(ShardRange shards) const {
  return root().empty() ? "" : PartitionPath(root(), shards);
}

absl::Status SpillOpener::Remove(FileSystem& files, ShardRange shards) const {
  return root().empty() ? absl::OkStatus() : files.Remove(PathOf(shards));
}

absl::StatusOr<std::string> SpillOpener::ScratchPath() {
  PS_RETURN_IF_ERROR(CreateRoot());
  return absl::StrCat(root(), "/copy-", ++scratch_paths_);
}

absl::Status SpillOpener::CreateRoot() {
  if (const std::lock_guard lock(mutex_); folder_ == nullptr && temporary_ == nullptr) {
    PS_ASSIGN_OR_RETURN(temporary_, TemporaryFolder::Create(options_.temporary_folders));
  }
  return PosixFileSystem().CreateFolder(root()).status();
}

absl::Status SpillOpener::Open(TableSet& tables) {
  PS_RETURN_IF_ERROR(CreateRoot());
  const uint64_t memory = tables.share().Of(SpillMemory(options_.budget()));
  PS_ASSIGN_OR_RETURN(auto spill, Spill::Open(PathOf(tables.shards()), memory, failure_));
  tables.UseSpill(std::move(spill));
  return absl::OkStatus();
}

absl::Status SpillOpener::CheckDiskSpace(const Spill& spill) const {
  std::error_code error;
  const uint64_t free = std::filesystem::space(root(), error).available;
  // A compaction may write all files anew before it removes any.
  if (error || free >= spill.file_bytes() + options_.disk_reserve) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the disk of ", root(), " has only ", FormatBytes(free), " free"));
}

absl::StatusOr<bool> SpillOpener::Prepare(TableSet& tables) {
  absl::Status ready;
  if (tables.spill() == nullptr) {
    ready = Open(tables);
    // A user who has set both the budget and the folder expects this.
    if (ready.ok() && (folder_ == nullptr || options_.storage.memory == 0) &&
        !has_announced_.exchange(true)) {
      log_(absl::StrCat("a server has reached its memory budget of ",
                        FormatBytes(options_.budget()),
                        " (--memory or server.memory), and moves cold rows to ", root()));
    }
  }
  if (options_.storage.has_log()) {
    PS_RETURN_IF_ERROR(ready);
    return true;
  }
  if (ready.ok()) ready = CheckDiskSpace(*tables.spill());
  if (!ready.ok() && !has_warned_.exchange(true)) {
    log_(absl::StrCat("a server exceeds its memory budget of ", FormatBytes(options_.budget()),
                      ", as it cannot spill: ", ready.message(),
                      ". Name a folder with free space in --dir, server.dir or TMPDIR."));
  }
  return ready.ok();
}

}  // namespace parashard
