#include "server/wal/folder.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "checkpoint/format.h"
#include "common/flat.h"
#include "common/random.h"
#include "common/text.h"

namespace parashard {
namespace {

constexpr char kMetadataName[] = "server";
constexpr char kLockName[] = "lock";
constexpr char kLogPrefix[] = "log-";
constexpr char kSnapshotPrefix[] = "snapshot-";
constexpr std::string_view kMetadataMagic = "PSHDSRVR";
constexpr std::string_view kSnapshotMagic = "PSHDSNAP";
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
  if (!keeps_log && folder->last_log() > 0) {
    return Refused(path,
                   " holds the state of a server with a log, which the durability none would "
                   "ignore. Choose log or fsync, or another folder.");
  }
  PS_RETURN_IF_ERROR(files.Remove(folder->spill_path()));
  for (const uint64_t number : NumbersAmong(names, kSnapshotPrefix, ".partial")) {
    PS_RETURN_IF_ERROR(files.Remove(folder->DraftPath(number)));
  }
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
  const std::string path = absl::StrCat(path_, "/", kMetadataName);
  PS_ASSIGN_OR_RETURN(const Buffer body, ReadChecksummedFile(files_, path, kMetadataMagic));
  PS_ASSIGN_OR_RETURN(metadata_, Unpack<proto::FolderMetadataT>(body, path));
  // A crash may have come between a log file's creation and the metadata's update.
  for (const uint64_t number : NumbersAmong(names, kLogPrefix)) {
    metadata_.last_log = std::max(metadata_.last_log, number);
  }
  return absl::OkStatus();
}

absl::Status ServerFolder::WriteMetadata() {
  return files_.ReplaceFile(absl::StrCat(path_, "/", kMetadataName),
                            ChecksummedFile(kMetadataMagic, Pack(metadata_).view()));
}

std::string ServerFolder::SnapshotPath(uint64_t number) const {
  return NumberedName(absl::StrCat(path_, "/", kSnapshotPrefix), number);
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
    if (name.starts_with(kLogPrefix)) {
      usage.log += size;
    } else if (name.starts_with("spill/")) {
      usage.spill += size;
    } else if (name.starts_with(kSnapshotPrefix) && file->hard_link_count(not_there) == 1) {
      usage.snapshots += size;
    }
  }
  return usage;
}

std::string ServerFolder::LogPath(uint64_t number) const {
  return NumberedName(absl::StrCat(path_, "/", kLogPrefix), number);
}

absl::StatusOr<std::optional<proto::SnapshotT>> ServerFolder::ReadSnapshot() const {
  PS_ASSIGN_OR_RETURN(const std::vector<std::string> names, files_.List(path_));
  const std::vector<uint64_t> numbers = NumbersAmong(names, kSnapshotPrefix);
  if (numbers.empty()) {
    const std::vector<uint64_t> logs = NumbersAmong(names, kLogPrefix);
    if (logs.empty() || logs[0] == 1) return std::nullopt;
    return absl::DataLossError(
        absl::StrCat(SnapshotPath(logs[0]), " or ", LogPath(logs[0] - 1), " is missing"));
  }
  const std::string path = SnapshotPath(numbers.back()) + "/manifest";
  PS_ASSIGN_OR_RETURN(const Buffer body, ReadChecksummedFile(files_, path, kSnapshotMagic));
  PS_ASSIGN_OR_RETURN(auto snapshot, Unpack<proto::SnapshotT>(body, path));
  if (snapshot.lineage != lineage() || snapshot.number != numbers.back()) {
    return absl::DataLossError(
        path + " is out of place: it was written under another name, or by another server");
  }
  if (snapshot.tables == nullptr || snapshot.tables->tables.size() != snapshot.parts.size()) {
    return Damaged(path, "its tables and parts do not match");
  }
  return snapshot;
}

absl::StatusOr<ServerFolder::Replayed> ServerFolder::ReadLog(
    const proto::SnapshotT* snapshot, absl::FunctionRef<absl::Status(LogRecord)> visit) {
  const uint64_t first = snapshot != nullptr ? snapshot->number : 1;
  const uint64_t last = snapshot != nullptr ? std::max(first, last_log()) : last_log();
  Replayed replayed{.position = snapshot != nullptr ? snapshot->position : 0};
  for (uint64_t number = first; number <= last; ++number, ++replayed.files) {
    const absl::StatusOr<LogExtent> extent =
        ReadLogFile(files_, LogPath(number), {lineage(), number, replayed.position}, visit);
    if (absl::IsOutOfRange(extent.status())) {
      return Damaged(LogPath(number - 1), absl::StrCat("it ends before record ", replayed.position,
                                                       ", but ", extent.status().message()));
    }
    PS_RETURN_IF_ERROR(extent.status());
    replayed.position = extent->end_position;
    replayed.bytes += extent->bytes;
  }
  if (replayed.position >= metadata_.sealed_position) return replayed;
  return Damaged(LogPath(last),
                 absl::StrCat("it ends before record ", replayed.position, ", but the log had ",
                              Counted(metadata_.sealed_position, "record")));
}

absl::StatusOr<std::unique_ptr<WritableFile>> ServerFolder::NextLogFile(uint64_t position) {
  const uint64_t number = last_log() + 1;
  PS_ASSIGN_OR_RETURN(auto file,
                      CreateLogFile(files_, LogPath(number), {lineage(), number, position}));
  metadata_.last_log = number;
  PS_RETURN_IF_ERROR(WriteMetadata());
  return file;
}

absl::Status ServerFolder::SealLog(uint64_t position) {
  PS_ASSIGN_OR_RETURN(const std::vector<std::string> names, files_.List(path_));
  for (const uint64_t number : NumbersAmong(names, kLogPrefix)) {
    PS_RETURN_IF_ERROR(files_.Sync(LogPath(number)));
  }
  metadata_.sealed_position = position;
  return WriteMetadata();
}

absl::Status ServerFolder::CommitSnapshot(proto::SnapshotT snapshot) const {
  snapshot.lineage = lineage();
  const std::string draft = DraftPath(snapshot.number);
  PS_RETURN_IF_ERROR(files_.WriteFile(draft + "/manifest",
                                      ChecksummedFile(kSnapshotMagic, Pack(snapshot).view())));
  PS_RETURN_IF_ERROR(files_.Sync(draft));
  PS_RETURN_IF_ERROR(files_.Rename(draft, SnapshotPath(snapshot.number)));
  PS_RETURN_IF_ERROR(files_.Sync(path_));
  PS_ASSIGN_OR_RETURN(const std::vector<std::string> names, files_.List(path_));
  for (const char* prefix : {kSnapshotPrefix, kLogPrefix}) {
    for (const uint64_t number : NumbersAmong(names, prefix)) {
      if (number >= snapshot.number) break;
      PS_RETURN_IF_ERROR(files_.Remove(NumberedName(absl::StrCat(path_, "/", prefix), number)));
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
