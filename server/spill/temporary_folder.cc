#include "server/spill/temporary_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <utility>

#include "common/os/temporary_files.h"
#include "common/text.h"

namespace parashard {
namespace {

constexpr char kPrefix[] = "parashard-spill-";

Descriptor OpenFolder(const std::string& path) {
  return Descriptor(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

void RemoveIfAbandoned(const std::string& path) {
  const Descriptor folder = OpenFolder(path);
  struct stat info{};
  // A folder that has no spill yet may be one whose owner is about to lock it.
  if (fstat(folder.get(), &info) != 0 || info.st_uid != geteuid() ||
      faccessat(folder.get(), "spill", F_OK, 0) != 0 ||
      flock(folder.get(), LOCK_EX | LOCK_NB) != 0) {
    return;
  }
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

}  // namespace

absl::StatusOr<std::unique_ptr<TemporaryFolder>> TemporaryFolder::Create(
    const std::vector<std::string>& parents) {
  RemoveAbandoned(parents);
  for (const std::string& parent : parents) {
    std::string path = absl::StrCat(parent, "/", kPrefix, "XXXXXX");
    if (!IsOnDisk(parent) || mkdtemp(path.data()) == nullptr) continue;
    return std::unique_ptr<TemporaryFolder>(new TemporaryFolder(std::move(path)));
  }
  return Refused("there is no writable folder on a disk among ", Listed(parents));
}

void TemporaryFolder::RemoveAbandoned(const std::vector<std::string>& parents) {
  for (const std::string& parent : parents) {
    std::error_code error;
    for (std::filesystem::directory_iterator entry(parent, error), end; !error && entry != end;
         entry.increment(error)) {
      if (entry->path().filename().native().starts_with(kPrefix)) RemoveIfAbandoned(entry->path());
    }
  }
}

TemporaryFolder::TemporaryFolder(std::string path)
    : path_(std::move(path)), lock_(OpenFolder(path_)) {
  // On a file system with no locks, RemoveAbandoned cannot lock it either.
  flock(lock_.get(), LOCK_EX);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace parashard
