#include "checkpoint/rollback.h"

#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "checkpoint/versions.h"
#include "common/io/s3/local_or_s3_file_system.h"
#include "common/text.h"
#include "tools/cli/checkpoint/checkpoint_commands.h"
#include "worker/checkpointing/folder_lock.h"

namespace parashard {
namespace {

absl::Status RollBackTo(const std::string& folder, uint64_t number) {
  LocalOrS3FileSystem files;
  const std::string wanted = std::filesystem::path(folder) / VersionName(number);
  PS_ASSIGN_OR_RETURN(const std::vector<std::string> versions, ListVersions(files, folder));
  if (std::ranges::count(versions, wanted) == 0) {
    return absl::NotFoundError(
        absl::StrCat(folder, " holds no ", VersionName(number),
                     ". `parashard checkpoint list` shows those that it has."));
  }
  const std::string lock_path = FolderLock::LockPath(folder);
  const auto lock = files.Lock(lock_path);
  if (absl::IsUnavailable(lock.status())) return FolderLock::HeldByJob(folder, "Stop it first.");
  PS_RETURN_IF_ERROR(lock.status());
  // The lock of an object removes it, unless a job has taken it over.
  const absl::Cleanup unlock = [&] {
    if (!IsUrl(folder)) files.Remove(lock_path).IgnoreError();
  };
  PS_ASSIGN_OR_RETURN(const CheckpointReader target, CheckpointReader::Open(files, wanted));
  PS_ASSIGN_OR_RETURN(const std::string made, RollBack(files, folder, target));
  return Process::Print(
      absl::StrCat("published ", made, ", which is the same as ", VersionName(number), "\n"));
}

}  // namespace

Exit RollBackCheckpoint(Process& process, const RollbackFlags& flags) {
  uint64_t number = 0;
  if (!absl::SimpleAtoi(absl::StripPrefix(flags.version, "version-"), &number)) {
    return process.Fail(Invalid("VERSION must be a number, or a name such as ", VersionName(7),
                                ", not ", Quoted(flags.version)),
                        Exit::kUsageError);
  }
  return process.Finish(RollBackTo(flags.folder, number));
}

}  // namespace parashard
