#include "server/wal/server_folder.h"

#include <algorithm>
#include <filesystem>
#include <ranges>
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
  folder->lineage_ = folder->metadata_.lineage;
  if (!keeps_log && (folder->placement() || folder->OpenFormat1() != nullptr)) {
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
    PS_RETURN_IF_ERROR(ReplaceMetadata(metadata_));
    // The folder may itself be new, but we may have no right to read its parents.
    for (const char* parent : {"/..", "/../.."}) files_.Sync(path_ + parent).IgnoreError();
    return absl::OkStatus();
  }
  PS_ASSIGN_OR_RETURN(metadata_,
                      ReadFolderMetadata(files_, absl::StrCat(path_, "/", kMetadataName)));
  const uint32_t ranges = metadata_.placement != nullptr ? metadata_.placement->server_count : 0;
  for (const proto::StoredPartition& stored : metadata_.partitions) {
    if (ranges <= kShardCount && stored.id() / kMaxPartitions < ranges) continue;
    return Damaged(absl::StrCat(path_, "/", kMetadataName), "it lists an impossible partition");
  }
  return absl::OkStatus();
}

absl::Status ServerFolder::ReplaceMetadata(proto::FolderMetadataT next) {
  PS_RETURN_IF_ERROR(WriteFolderMetadata(files_, absl::StrCat(path_, "/", kMetadataName), next));
  const std::set<std::string> before = PathsInUse();
  metadata_ = std::move(next);
  const std::set<std::string> after = PathsInUse();
  for (const std::string& path : before) {
    if (!after.contains(path)) PS_RETURN_IF_ERROR(files_.Remove(path));
  }
  return absl::OkStatus();
}

std::set<std::string> ServerFolder::PathsInUse() const {
  std::set<std::string> paths;
  for (const proto::StoredPartition& stored : metadata_.partitions) {
    const ShardMap ranges{metadata_.placement->server_count};
    paths.insert(SetPath(stored.set()));
    paths.insert(PartitionPath(SetPath(stored.set()), ranges.ShardsOfPartition(stored.id()).own));
  }
  return paths;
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

std::optional<proto::OpenSessionT> ServerFolder::placement() const {
  const std::lock_guard lock(mutex_);
  return metadata_.placement != nullptr ? std::optional(*metadata_.placement) : std::nullopt;
}

uint64_t ServerFolder::cluster() const {
  const std::lock_guard lock(mutex_);
  return metadata_.cluster;
}

std::vector<uint32_t> ServerFolder::partitions() const {
  const std::lock_guard lock(mutex_);
  const auto ids = std::views::transform(metadata_.partitions, &proto::StoredPartition::id);
  return {ids.begin(), ids.end()};
}

absl::StatusOr<std::unique_ptr<PartitionFolder>> ServerFolder::OpenPartition(uint32_t id) const {
  const std::lock_guard lock(mutex_);
  const uint64_t set =
      std::ranges::find(metadata_.partitions, id, &proto::StoredPartition::id)->set();
  const ShardRange shards = ShardMap{metadata_.placement->server_count}.ShardsOfPartition(id).own;
  return PartitionFolder::Open(files_, PartitionPath(SetPath(set), shards), LineageOf(set, shards));
}

std::unique_ptr<PartitionFolder> ServerFolder::OpenFormat1() const {
  const std::lock_guard lock(mutex_);
  return metadata_.last_log == 0 ? nullptr
                                 : std::make_unique<PartitionFolder>(files_, path_, metadata_);
}

uint64_t ServerFolder::NewSet() {
  const std::lock_guard lock(mutex_);
  return ++metadata_.last_set;
}

absl::StatusOr<std::unique_ptr<PartitionFolder>> ServerFolder::CreatePartition(
    uint64_t set, ShardRange shards) const {
  const std::string path = PartitionPath(SetPath(set), shards);
  PS_RETURN_IF_ERROR(files_.CreateFolder(path).status());
  proto::FolderMetadataT metadata;
  metadata.lineage = LineageOf(set, shards);
  return std::make_unique<PartitionFolder>(files_, path, std::move(metadata));
}

absl::Status ServerFolder::Commit(const proto::OpenSessionT& placement, uint64_t set,
                                  std::span<const uint32_t> ids, uint64_t cluster) {
  if (!ids.empty()) {
    PS_RETURN_IF_ERROR(files_.Sync(SetPath(set)));
    PS_RETURN_IF_ERROR(files_.Sync(path_));
  }
  const std::lock_guard lock(mutex_);
  proto::FolderMetadataT next = metadata_;
  const bool has_moved = next.placement == nullptr || *next.placement != placement;
  std::erase_if(next.partitions, [&](const proto::StoredPartition& stored) {
    return has_moved || std::ranges::count(ids, stored.id()) > 0;
  });
  for (const uint32_t id : ids) next.partitions.emplace_back(id, set);
  next.placement = std::make_unique<proto::OpenSessionT>(placement);
  next.cluster = cluster;
  next.last_log = next.sealed_position = 0;
  return ReplaceMetadata(std::move(next));
}

absl::Status ServerFolder::RemovePartition(uint32_t id) {
  const std::lock_guard lock(mutex_);
  proto::FolderMetadataT next = metadata_;
  const auto is_it = [&](const proto::StoredPartition& stored) { return stored.id() == id; };
  return std::erase_if(next.partitions, is_it) > 0 ? ReplaceMetadata(std::move(next))
                                                   : absl::OkStatus();
}

absl::StatusOr<uint64_t> ServerFolder::CountRun() {
  const std::lock_guard lock(mutex_);
  proto::FolderMetadataT next = metadata_;
  ++next.runs;
  PS_RETURN_IF_ERROR(ReplaceMetadata(std::move(next)));
  return metadata_.runs;
}

absl::Status ServerFolder::RemoveUnused() const {
  const std::lock_guard lock(mutex_);
  const std::set<std::string> used = PathsInUse();
  PS_ASSIGN_OR_RETURN(const std::vector<std::string> names, files_.List(path_));
  for (const std::string& name : names) {
    const std::string path = absl::StrCat(path_, "/", name);
    const bool is_of_format_1 = name.starts_with(kLogPrefix) || name.starts_with(kSnapshotPrefix);
    if (is_of_format_1 ? metadata_.placement != nullptr
                       : name.starts_with(kSetPrefix) && !used.contains(path)) {
      PS_RETURN_IF_ERROR(files_.Remove(path));
    }
    if (!used.contains(path)) continue;
    PS_ASSIGN_OR_RETURN(const std::vector<std::string> members, files_.List(path));
    for (const std::string& member : members) {
      const std::string inner = absl::StrCat(path, "/", member);
      if (!used.contains(inner)) PS_RETURN_IF_ERROR(files_.Remove(inner));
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
