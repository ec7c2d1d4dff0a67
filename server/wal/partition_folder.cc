#include "server/wal/partition_folder.h"

#include <algorithm>
#include <vector>

#include "checkpoint/format.h"
#include "common/flat.h"
#include "common/text.h"

namespace parashard {
namespace {

constexpr char kPartitionMetadata[] = "/partition";
constexpr std::string_view kMetadataMagic = "PSHDSRVR";
constexpr std::string_view kSnapshotMagic = "PSHDSNAP";

absl::Status OutOfPlace(const std::string& path) {
  return absl::DataLossError(
      path + " is out of place: it was written under another name, or by another server");
}

}  // namespace

absl::StatusOr<proto::FolderMetadataT> ReadFolderMetadata(FileSystem& files,
                                                          const std::string& path) {
  PS_ASSIGN_OR_RETURN(const Buffer body, ReadChecksummedFile(files, path, kMetadataMagic));
  return Unpack<proto::FolderMetadataT>(body, path);
}

absl::Status WriteFolderMetadata(FileSystem& files, const std::string& path,
                                 const proto::FolderMetadataT& metadata) {
  return files.ReplaceFile(path, ChecksummedFile(kMetadataMagic, Pack(metadata).view()));
}

absl::StatusOr<std::unique_ptr<PartitionFolder>> PartitionFolder::Open(FileSystem& files,
                                                                       const std::string& path,
                                                                       uint64_t lineage) {
  PS_ASSIGN_OR_RETURN(auto metadata, ReadFolderMetadata(files, path + kPartitionMetadata));
  if (metadata.lineage != lineage) return OutOfPlace(path + kPartitionMetadata);
  return std::make_unique<PartitionFolder>(files, path, std::move(metadata));
}

absl::Status PartitionFolder::WriteMetadata() {
  return WriteFolderMetadata(files_, path_ + kPartitionMetadata, metadata_);
}

std::string PartitionFolder::SnapshotPath(uint64_t number) const {
  return NumberedName(absl::StrCat(path_, "/", kSnapshotPrefix), number);
}

std::string PartitionFolder::LogPath(uint64_t number) const {
  return NumberedName(absl::StrCat(path_, "/", kLogPrefix), number);
}

absl::StatusOr<std::optional<proto::SnapshotT>> PartitionFolder::ReadSnapshot() const {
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
  if (snapshot.lineage != lineage() || snapshot.number != numbers.back()) return OutOfPlace(path);
  return snapshot;
}

absl::StatusOr<PartitionFolder::Replayed> PartitionFolder::ReadLog(
    const proto::SnapshotT* snapshot, absl::FunctionRef<absl::Status(LogRecord)> visit) {
  PS_ASSIGN_OR_RETURN(const std::vector<std::string> names, files_.List(path_));
  for (const uint64_t number : NumbersAmong(names, kSnapshotPrefix, ".partial")) {
    PS_RETURN_IF_ERROR(files_.Remove(DraftPath(number)));
  }
  // A crash may have come between a log file's creation and the metadata's update.
  for (const uint64_t number : NumbersAmong(names, kLogPrefix)) {
    metadata_.last_log = std::max(metadata_.last_log, number);
  }
  const uint64_t first = snapshot != nullptr ? snapshot->number : 1;
  const uint64_t last = snapshot != nullptr ? std::max(first, last_log()) : last_log();
  Replayed replayed{.position = snapshot != nullptr ? snapshot->position : 0};
  uint64_t last_used = first;
  for (uint64_t number = first; number <= last; ++number, ++replayed.files) {
    const absl::StatusOr<LogExtent> extent =
        ReadLogFile(files_, LogPath(number), {lineage(), number, replayed.position}, visit);
    if (absl::IsOutOfRange(extent.status())) {
      return Damaged(LogPath(last_used), absl::StrCat("it ends before record ", replayed.position,
                                                      ", but ", extent.status().message()));
    }
    PS_RETURN_IF_ERROR(extent.status());
    if (extent->has_bytes_of_records) last_used = number;
    replayed.position = extent->end_position;
    replayed.bytes += extent->bytes;
  }
  if (replayed.position >= metadata_.sealed_position) return replayed;
  return Damaged(LogPath(last_used),
                 absl::StrCat("it ends before record ", replayed.position, ", but the log had ",
                              Counted(metadata_.sealed_position, "record")));
}

absl::StatusOr<std::unique_ptr<WritableFile>> PartitionFolder::NextLogFile(uint64_t position) {
  const uint64_t number = last_log() + 1;
  PS_ASSIGN_OR_RETURN(auto file,
                      CreateLogFile(files_, LogPath(number), {lineage(), number, position}));
  metadata_.last_log = number;
  PS_RETURN_IF_ERROR(WriteMetadata());
  return file;
}

absl::Status PartitionFolder::SealLog(uint64_t position) {
  PS_ASSIGN_OR_RETURN(const std::vector<std::string> names, files_.List(path_));
  for (const uint64_t number : NumbersAmong(names, kLogPrefix)) {
    PS_RETURN_IF_ERROR(files_.Sync(LogPath(number)));
  }
  metadata_.sealed_position = position;
  return WriteMetadata();
}

absl::Status PartitionFolder::CommitSnapshot(proto::SnapshotT snapshot) const {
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

}  // namespace parashard
