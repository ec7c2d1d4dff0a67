#include "common/os/temporary_files.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <utility>

#include "common/os/environment.h"
#include "common/text.h"

namespace parashard {

std::vector<std::string> TemporaryFolders() {
  std::vector<std::string> folders = {"/var/tmp", "/tmp"};
  std::error_code error;
  const std::string named = std::filesystem::absolute(ProcessVariable("TMPDIR"), error);
  if (!error) folders.insert(folders.begin(), named);
  return folders;
}

bool IsOnDisk(const std::string& folder) {
  struct statfs info{};
  return statfs(folder.c_str(), &info) == 0 && info.f_type != TMPFS_MAGIC &&
         info.f_type != RAMFS_MAGIC;
}

absl::StatusOr<TemporaryFile> TemporaryFile::Create(const std::vector<std::string>& folders) {
  for (const std::string& folder : folders) {
    if (!IsOnDisk(folder)) continue;
    std::string path = folder + "/parashard-XXXXXX";
    Descriptor file(mkostemp(path.data(), O_CLOEXEC));
    if (!file.is_open()) continue;
    unlink(path.c_str());
    return TemporaryFile{std::move(file), "a temporary file in " + folder};
  }
  return Refused("there is no writable folder on a disk among ", Listed(folders),
                 ". Name one in TMPDIR.");
}

}  // namespace parashard
