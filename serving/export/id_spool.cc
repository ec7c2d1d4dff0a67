#include "serving/export/id_spool.h"

#include <unistd.h>

#include <cstring>
#include <set>
#include <utility>

namespace parashard {
namespace {

// The namespace and the text follow it.
struct RecordHeader {
  Key key;
  uint32_t name_space_bytes;
  uint32_t text_bytes;
};

void ReadRecords(std::string_view bytes, std::set<IdText>& ids) {
  while (!bytes.empty()) {
    RecordHeader header;
    std::memcpy(&header, bytes.data(), sizeof(header));
    bytes.remove_prefix(sizeof(header));
    ids.insert({header.key, std::string(bytes.substr(0, header.name_space_bytes)),
                std::string(bytes.substr(header.name_space_bytes, header.text_bytes))});
    bytes.remove_prefix(header.name_space_bytes + header.text_bytes);
  }
}

}  // namespace

absl::StatusOr<IdSpool> IdSpool::Create() {
  IdSpool spool;
  PS_ASSIGN_OR_RETURN(spool.file_, TemporaryFile::Create(TemporaryFolders()));
  return spool;
}

absl::Status IdSpool::Add(Key key, std::string_view name_space, std::string_view text) {
  constexpr size_t kMaxRecent = 1 << 21;
  constexpr size_t kExtentBytes = 16 << 10;
  if (recent_.size() == kMaxRecent) recent_.clear();
  // A seed that is a small number would cancel out with the bytes of a short text.
  if (!recent_.insert(HashBytes(text, Mix(key))).second) return absl::OkStatus();
  Shard& shard = shards_[ShardOf(key)];
  const RecordHeader header{key, static_cast<uint32_t>(name_space.size()),
                            static_cast<uint32_t>(text.size())};
  shard.unwritten.append(reinterpret_cast<const char*>(&header), sizeof(header))
      .append(name_space)
      .append(text);
  if (shard.unwritten.size() < kExtentBytes) return absl::OkStatus();
  const std::string extent = std::exchange(shard.unwritten, {});
  shard.written.push_back({std::exchange(file_bytes_, file_bytes_ + extent.size()), extent.size()});
  return WriteAll(file_.descriptor.get(), extent, file_.description);
}

absl::StatusOr<std::vector<IdText>> IdSpool::Read(uint32_t shard) const {
  std::set<IdText> ids;
  ReadRecords(shards_[shard].unwritten, ids);
  for (const auto& [offset, size] : shards_[shard].written) {
    std::string extent(size, '\0');
    if (std::cmp_not_equal(
            pread(file_.descriptor.get(), extent.data(), size, static_cast<off_t>(offset)), size))
      return SystemError("cannot read " + file_.description);
    ReadRecords(extent, ids);
  }
  return std::vector<IdText>(ids.begin(), ids.end());
}

}  // namespace parashard
