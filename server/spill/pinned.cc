#include "server/spill/pinned.h"

#include <filesystem>

#include "checkpoint/format.h"

namespace parashard {
namespace {

// RocksDB never changes these once they are written.
bool IsTableFile(const std::string& name) { return name.ends_with(".sst"); }

absl::StatusOr<proto::SpillFileT> Describe(FileSystem& files, const std::string& folder,
                                           const std::string& name) {
  const std::string path = absl::StrCat(folder, "/", name);
  PS_ASSIGN_OR_RETURN(const auto file, files.Open(path));
  proto::SpillFileT described{.name = name, .size = file->size()};
  if (IsTableFile(name)) return described;
  PS_ASSIGN_OR_RETURN(const std::string bytes, files.ReadFile(path));
  described.checksum = Checksum(bytes);
  return described;
}

}  // namespace

absl::Status SyncPinned(const std::string& pinned) {
  // RocksDB has written these files, and not through the runtime's file system.
  PosixFileSystem files;
  PS_ASSIGN_OR_RETURN(const std::vector<std::string> names, files.List(pinned));
  for (const std::string& name : names)
    PS_RETURN_IF_ERROR(files.Sync(absl::StrCat(pinned, "/", name)));
  return files.Sync(pinned);
}

absl::StatusOr<SpillFiles> DescribePinned(FileSystem& files, const std::string& pinned) {
  PS_ASSIGN_OR_RETURN(const std::vector<std::string> names, files.List(pinned));
  SpillFiles described;
  for (const std::string& name : names) {
    PS_ASSIGN_OR_RETURN(proto::SpillFileT file, Describe(files, pinned, name));
    described.push_back(std::make_unique<proto::SpillFileT>(std::move(file)));
  }
  return described;
}

absl::Status RestorePinned(FileSystem& files, const std::string& pinned,
                           const SpillFiles& described, const std::string& live) {
  PS_RETURN_IF_ERROR(files.CreateFolder(live).status());
  for (const auto& expected : described) {
    const std::string from = absl::StrCat(pinned, "/", expected->name);
    const std::string to = absl::StrCat(live, "/", expected->name);
    if (expected->name.find('/') != std::string::npos) return Damaged(from, "it is out of place");
    PS_ASSIGN_OR_RETURN(const proto::SpillFileT found, Describe(files, pinned, expected->name));
    if (found != *expected)
      return Damaged(from, "it is not as the snapshot's manifest describes it");
    if (IsTableFile(found.name) && files.Link(from, to).ok()) continue;
    std::error_code error;
    std::filesystem::copy_file(from, to, error);
    if (error)
      return absl::ErrnoToStatus(error.value(), absl::StrCat("cannot copy ", from, " to ", to));
  }
  return absl::OkStatus();
}

}  // namespace parashard
