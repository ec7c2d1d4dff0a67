#include "server/wal/server_folder.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/strings/str_format.h"
#include "checkpoint/format.h"
#include "common/random.h"
#include "common/text.h"

namespace parashard {
namespace {

constexpr char kMetadataName[] = "server";
constexpr char kLockName[] = "lock";
constexpr char kSetPrefix[] = "partitions-";
constexpr std::string_view kJobMagic = "PSHDSTOR";

// Whether a folder with no metadata file may hold this name and still count as new.
bool IsHarmless(const std::string& name) {
  return name.starts_with('.') || name == "lost+found" || name == kLockName ||
         name == absl::StrCat(kMetadataName, ".partial");
}

absl::Status CheckIsOursOrNew(const std::string& path, const std::vector<std::string>& names) {
  const auto other = std::ranges::find_if_not(names, IsHarmless);
  if (other == names.end() || std::ranges::count(names, kMetadataName) > 0) return absl::OkStatus();
  return Refused(path, " holds ", Quoted(*other), " but lacks the file ", path, "/", kMetadataName,
                 ", so it is not a complete server folder. Give a new server an empty folder.");
}

}  // namespace

std::string PartitionPath(const std::string& parent, ShardRange shards) {
  return absl::StrFormat("%s/shards-%04d-%04d", parent, shards.begin, shards.end - 1);
}

absl::StatusOr<std::unique_ptr<ServerFolder>> ServerFolder::Open(FileSystem& files,
                                                                 const std::string& path,
                                                                 bool keeps_log) {
  std::unique_ptr<ServerFolder> folder(new ServerFolder(files, path));
  PS_RETURN_IF_ERROR(files.CreateFolder(path).status());
  PS_ASSIGN_OR_RETURN(std::vector<std::string> names, files.List(path));
  PS_RETURN_IF_ERROR(CheckIsOursOrNew(path, names));
  auto lock = files.Lock(absl::StrCat(path, "/", kLockName));
  if (absl::IsUnavailable(lock.status())) {
    return Refused("another server is using ", path, ". Give each server a folder of its own.");
  }
  PS_ASSIGN_OR_RETURN(folder->lock_, std::move(lock));
  PS_ASSIGN_OR_RETURN(names, files.List(path));
  PS_RETURN_IF_ERROR(folder->ReadOrCreateMetadata(names));
  if (!keeps_log && (folder->placement() != nullptr || folder->OpenFormat1() != nullptr)) {
    return Refused(path,
                   " holds the state of a server with a log, which the durability none would "
                   "ignore. Choose log or fsync, or another folder.");
  }
  PS_RETURN_IF_ERROR(files.Remove(folder->spill_path()));
  return folder;
}

absl::Status ServerFolder::ReadOrCreateMetadata(const std::vector<std::string>& names) {
  if (std::ranges::count(names, kMetadataName) == 0) {
    metadata_.lineage = UniqueId();
    PS_RETURN_IF_ERROR(WriteMetadata());
    // The folder may itself be new, but we may have no right to read its parents.
    for (const char* parent : {"/..", "/../.."}) files_.Sync(path_ + parent).IgnoreError();
    return absl::OkStatus();
  }
  PS_ASSIGN_OR_RETURN(metadata_,
                      ReadFolderMetadata(files_, absl::StrCat(path_, "/", kMetadataName)));
  return absl::OkStatus();
}

absl::Status ServerFolder::WriteMetadata() {
  return WriteFolderMetadata(files_, absl::StrCat(path_, "/", kMetadataName), metadata_);
}

ServerFolder::Usage ServerFolder::Measure() const {
  Usage usage;
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator file(path_, error), end; !error && file != end;
       file.increment(error)) {
    std::error_code not_there;
    const uint64_t size = file->file_size(not_there);
    if (not_there) continue;
    const std::string name = file->path().lexically_relative(path_);
    if (name.starts_with("spill/")) {
      usage.spill += size;
    } else if (name.find(kLogPrefix) != std::string::npos) {
      usage.log += size;
    } else if (name.find(kSnapshotPrefix) != std::string::npos &&
               file->hard_link_count(not_there) == 1) {
      usage.snapshots += size;
    }
  }
  return usage;
}

std::string ServerFolder::SetPath(uint64_t number) const {
  return NumberedName(absl::StrCat(path_, "/", kSetPrefix), number);
}

uint64_t ServerFolder::LineageOf(uint64_t set, ShardRange shards) const {
  return lineage() + set * kShardCount + shards.begin;
}

absl::StatusOr<std::unique_ptr<PartitionFolder>> ServerFolder::OpenPartition(
    ShardRange shards) const {
  const uint64_t set = metadata_.partitions;
  return PartitionFolder::Open(files_, PartitionPath(SetPath(set), shards), LineageOf(set, shards));
}

std::unique_ptr<PartitionFolder> ServerFolder::OpenFormat1() const {
  return metadata_.last_log == 0 ? nullptr
                                 : std::make_unique<PartitionFolder>(files_, path_, metadata_);
}

absl::StatusOr<std::unique_ptr<PartitionFolder>> ServerFolder::CreatePartition(
    ShardRange shards) const {
  const uint64_t set = metadata_.partitions + 1;
  const std::string path = PartitionPath(SetPath(set), shards);
  PS_RETURN_IF_ERROR(files_.CreateFolder(path).status());
  proto::FolderMetadataT metadata;
  metadata.lineage = LineageOf(set, shards);
  return std::make_unique<PartitionFolder>(files_, path, std::move(metadata));
}

absl::Status ServerFolder::CommitPartitions(const proto::OpenSessionT& placement) {
  PS_RETURN_IF_ERROR(files_.Sync(SetPath(++metadata_.partitions)));
  PS_RETURN_IF_ERROR(files_.Sync(path_));
  metadata_.placement = std::make_unique<proto::OpenSessionT>(placement);
  metadata_.last_log = metadata_.sealed_position = 0;
  PS_RETURN_IF_ERROR(WriteMetadata());
  return RemoveUnused();
}

absl::Status ServerFolder::RemoveUnused() const {
  PS_ASSIGN_OR_RETURN(const std::vector<std::string> names, files_.List(path_));
  for (const std::string& name : names) {
    const std::string path = absl::StrCat(path_, "/", name);
    const bool is_of_format_1 = name.starts_with(kLogPrefix) || name.starts_with(kSnapshotPrefix);
    if (is_of_format_1 ? placement() != nullptr
                       : name.starts_with(kSetPrefix) && path != SetPath(metadata_.partitions)) {
      PS_RETURN_IF_ERROR(files_.Remove(path));
    }
  }
  return absl::OkStatus();
}

Buffer ServerFolder::ReadJob() const {
  return ReadChecksummedFile(files_, path_ + "/job", kJobMagic).value_or(Buffer());
}

absl::Status ServerFolder::WriteJob(const Buffer& job, bool sync) const {
  const std::string path = path_ + "/job";
  const std::string bytes = ChecksummedFile(kJobMagic, job.view());
  if (sync) return files_.ReplaceFile(path, bytes);
  PS_ASSIGN_OR_RETURN(const auto file, files_.Create(path + ".partial"));
  PS_RETURN_IF_ERROR(file->Append(bytes));
  return files_.Rename(path + ".partial", path);
}

}  // namespace parashard
