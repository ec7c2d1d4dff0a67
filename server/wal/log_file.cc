#include "server/wal/log_file.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "checkpoint/format.h"

namespace parashard {
namespace {

constexpr std::string_view kMagic = "PSHDWLOG";
constexpr size_t kFirstRecord = kFileHeaderBytes + sizeof(LogFileId);

// Followed by the size of each frame, and then the frames, each padded to 8 bytes.
struct RecordHead {
  uint64_t position;
  uint64_t body_bytes;
  uint32_t frames;
  uint32_t unsynced;  // How many of the records before it were not yet durable.
  uint32_t body_checksum;
  uint32_t own_checksum;  // Of the fields before it.
};

template <typename T>
std::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

uint32_t OwnChecksum(const RecordHead& head) {
  return Checksum(BytesOf(head).substr(0, offsetof(RecordHead, own_checksum)));
}

size_t Padding(size_t size) { return -size % 8; }

// What a power cut keeps from the disk reads as zeros, a whole sector at a time.
absl::StatusOr<bool> HasLostSector(const ReadableFile& file, uint64_t begin, uint64_t end) {
  constexpr uint64_t kSector = 512;
  std::string bytes;
  for (uint64_t offset = begin; offset < end; offset += bytes.size()) {
    bytes.resize(std::min(kSector - offset % kSector, file.size() - offset));
    PS_RETURN_IF_ERROR(file.Read(offset, bytes));
    if (bytes.find_first_not_of('\0') == std::string::npos) return true;
  }
  return false;
}

// Whether a record from byte `offset` on says that the one at `position` had been durable.
absl::StatusOr<bool> WasDurable(const ReadableFile& file, uint64_t offset, uint64_t position) {
  std::string bytes;
  while (file.size() - offset >= sizeof(RecordHead)) {
    bytes.resize(std::min<uint64_t>(1 << 20, file.size() - offset));
    PS_RETURN_IF_ERROR(file.Read(offset, bytes));
    for (size_t at = 0; at + sizeof(RecordHead) <= bytes.size(); at += 8, offset += 8) {
      RecordHead head;
      std::memcpy(&head, &bytes[at], sizeof(head));
      if (head.position > position + head.unsynced && head.own_checksum == OwnChecksum(head))
        return true;
    }
  }
  return false;
}

std::optional<LogRecord> SplitFrames(const RecordHead& head, const Buffer& body) {
  if (head.frames == 0 || head.frames > body.size() / sizeof(uint64_t)) return std::nullopt;
  LogRecord record;
  size_t offset = head.frames * sizeof(uint64_t);
  for (const uint64_t size : body.As<uint64_t>().first(head.frames)) {
    if (offset > body.size() || size > body.size() - offset) return std::nullopt;
    record.push_back(body.Slice(offset, size));
    offset += size + Padding(size);
  }
  return record;
}

absl::Status CheckId(const ReadableFile& file, const std::string& path, const LogFileId& id) {
  std::string start(std::min<uint64_t>(kFirstRecord, file.size()), '\0');
  PS_RETURN_IF_ERROR(file.Read(0, start));
  PS_ASSIGN_OR_RETURN(const uint32_t checksum, ReadFileHeader(start, kMagic, path));
  if (start.size() < kFirstRecord || Checksum(start.substr(kFileHeaderBytes)) != checksum) {
    return Damaged(path, "its start does not match its checksum");
  }
  LogFileId found;
  std::memcpy(&found, &start[kFileHeaderBytes], sizeof(found));
  if (found.lineage != id.lineage || found.number != id.number) {
    return absl::DataLossError(
        path + " is out of place: it was written under another name, or by another server");
  }
  if (found.position == LogFileId::kUnknown) {
    RecordHead first{};
    if (file.size() < kFirstRecord + sizeof(first)) return absl::OkStatus();
    PS_RETURN_IF_ERROR(file.Read(kFirstRecord, {reinterpret_cast<char*>(&first), sizeof(first)}));
    if (first.own_checksum != OwnChecksum(first)) return absl::OkStatus();
    found.position = first.position;
  }
  if (found.position == id.position) return absl::OkStatus();
  return absl::OutOfRangeError(absl::StrCat(path, " goes on from record ", found.position));
}

}  // namespace

absl::StatusOr<std::unique_ptr<WritableFile>> CreateLogFile(FileSystem& files,
                                                            const std::string& path,
                                                            const LogFileId& id) {
  PS_RETURN_IF_ERROR(files.ReplaceFile(path, ChecksummedFile(kMagic, BytesOf(id))));
  return files.OpenToAppend(path);
}

uint64_t StoredBytes(const LogRecord& record) {
  uint64_t bytes = sizeof(RecordHead);
  for (const Buffer& frame : record)
    bytes += sizeof(uint64_t) + frame.size() + Padding(frame.size());
  return bytes;
}

absl::Status AppendRecord(WritableFile& file, uint64_t position, uint64_t durable,
                          const LogRecord& record) {
  std::string sizes;
  for (const Buffer& frame : record) sizes += BytesOf<uint64_t>(frame.size());
  std::vector<std::string_view> pieces = {{}, sizes};
  for (const Buffer& frame : record) {
    static constexpr char kZeros[8] = {};
    pieces.insert(pieces.end(), {frame.view(), {kZeros, Padding(frame.size())}});
  }
  RecordHead head{.position = position,
                  .body_bytes = StoredBytes(record) - sizeof(RecordHead),
                  .frames = static_cast<uint32_t>(record.size()),
                  .unsynced = static_cast<uint32_t>(position - durable)};
  head.body_checksum = Checksum(pieces);
  head.own_checksum = OwnChecksum(head);
  pieces[0] = BytesOf(head);
  return file.AppendAll(pieces);
}

absl::StatusOr<LogExtent> ReadLogFile(FileSystem& files, const std::string& path,
                                      const LogFileId& id,
                                      absl::FunctionRef<absl::Status(LogRecord)> visit) {
  PS_ASSIGN_OR_RETURN(const auto file, files.Open(path));
  PS_RETURN_IF_ERROR(CheckId(*file, path, id));
  LogExtent extent{id.position, kFirstRecord, file->size() > kFirstRecord};
  for (RecordHead head; file->size() - extent.bytes >= sizeof(head); ++extent.end_position) {
    PS_RETURN_IF_ERROR(file->Read(extent.bytes, {reinterpret_cast<char*>(&head), sizeof(head)}));
    uint64_t end = extent.bytes + sizeof(head);
    std::optional<LogRecord> record;
    if (head.own_checksum == OwnChecksum(head) && head.position == extent.end_position) {
      if (head.body_bytes > file->size() - end) break;
      const Buffer body = Buffer::Allocate(head.body_bytes);
      PS_RETURN_IF_ERROR(file->Read(end, body.As<char>()));
      if (Checksum(body.view()) == head.body_checksum) record = SplitFrames(head, body);
      end += body.size();
    }
    if (!record) {
      PS_ASSIGN_OR_RETURN(const bool is_torn, HasLostSector(*file, extent.bytes, end));
      PS_ASSIGN_OR_RETURN(const bool was_durable,
                          is_torn ? WasDurable(*file, end, extent.end_position) : false);
      if (is_torn && !was_durable) break;
      return Damaged(path, absl::StrCat("the record at byte ", extent.bytes,
                                        " does not match its checksum or its position"));
    }
    PS_RETURN_IF_ERROR(visit(*std::move(record)));
    extent.bytes = end;
  }
  return extent;
}

}  // namespace parashard
