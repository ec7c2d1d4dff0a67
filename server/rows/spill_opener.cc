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

std::string SpillOpener::path() const {
  if (folder_ != nullptr) return folder_->spill_path();
  return temporary_ != nullptr ? temporary_->spill_path() : "";
}

absl::Status SpillOpener::Open(TableSet& tables) {
  if (path().empty()) {
    PS_ASSIGN_OR_RETURN(temporary_, TemporaryFolder::Create(options_.temporary_folders));
  }
  PS_ASSIGN_OR_RETURN(auto spill, Spill::Open(path(), SpillMemory(options_.budget()), failure_));
  tables.UseSpill(std::move(spill));
  return absl::OkStatus();
}

absl::Status SpillOpener::CheckDiskSpace(const Spill& spill) const {
  std::error_code error;
  const uint64_t free = std::filesystem::space(path(), error).available;
  // A compaction may write all files anew before it removes any.
  if (error || free >= spill.file_bytes() + options_.disk_reserve) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the disk of ", path(), " has only ", FormatBytes(free), " free"));
}

absl::StatusOr<bool> SpillOpener::Prepare(TableSet& tables) {
  absl::Status ready;
  if (tables.spill() == nullptr) {
    ready = Open(tables);
    // A user who has set both the budget and the folder expects this.
    if (ready.ok() && (folder_ == nullptr || options_.storage.memory == 0)) {
      log_(absl::StrCat("a server has reached its memory budget of ",
                        FormatBytes(options_.budget()),
                        " (--memory or server.memory), and moves cold rows to ", path()));
    }
  }
  if (options_.storage.has_log()) {
    PS_RETURN_IF_ERROR(ready);
    return true;
  }
  if (ready.ok()) ready = CheckDiskSpace(*tables.spill());
  if (!ready.ok() && !std::exchange(has_warned_, true)) {
    log_(absl::StrCat("a server exceeds its memory budget of ", FormatBytes(options_.budget()),
                      ", as it cannot spill: ", ready.message(),
                      ". Name a folder with free space in --dir, server.dir or TMPDIR."));
  }
  return ready.ok();
}

}  // namespace parashard
