#include "checkpoint/reader.h"

#include <algorithm>
#include <utility>

#include "checkpoint/format.h"
#include "checkpoint/versions.h"
#include "common/flat.h"
#include "common/text.h"
#include "table/spec_codec.h"

namespace parashard {

absl::StatusOr<CheckpointReader> CheckpointReader::Open(FileSystem& files,
                                                        const std::string& folder) {
  PS_ASSIGN_OR_RETURN(const auto latest, FindLatestVersion(files, folder));
  if (!latest) return absl::NotFoundError("there is no finished checkpoint in " + folder);
  CheckpointReader reader(files, *latest);
  PS_RETURN_IF_ERROR(reader.ReadManifest());
  return reader;
}

absl::Status CheckpointReader::ReadManifest() {
  const std::string path = absl::StrCat(folder_, "/", kManifestName);
  PS_ASSIGN_OR_RETURN(const std::string bytes, files_->ReadFile(path));
  PS_ASSIGN_OR_RETURN(const uint32_t checksum, ReadFileHeader(bytes, kManifestMagic, path));
  const Buffer body = Buffer::CopyOf(std::string_view(bytes).substr(kFileHeaderBytes));
  if (Crc32c(body.view()) != checksum) return Damaged(path, "it does not match its checksum");
  PS_ASSIGN_OR_RETURN(manifest_, Unpack<proto::ManifestT>(body, path));
  if (manifest_.shard_count != kShardCount || manifest_.parent != 0) {
    return Refused(path, " describes a kind of checkpoint that this parashard cannot read");
  }
  for (const auto& encoded : manifest_.tables) {
    PS_ASSIGN_OR_RETURN(tables_.emplace_back(), At(path, DecodeSpec(encoded.get())));
  }
  return CheckParts(path);
}

// Each table's parts must cover all shards, in order.
absl::Status CheckpointReader::CheckParts(const std::string& manifest_path) const {
  std::vector<uint32_t> covered(tables_.size());
  for (const auto& part : manifest_.parts) {
    if (part->table_index >= tables_.size() || part->shard_begin != covered[part->table_index] ||
        part->file.find('/') != std::string::npos) {
      return Damaged(manifest_path, "the part " + Quoted(part->file) + " is out of place");
    }
    covered[part->table_index] = part->shard_end;
  }
  if (std::ranges::count(covered, kShardCount) != std::ssize(covered)) {
    return Damaged(manifest_path, "some shards have no part");
  }
  return absl::OkStatus();
}

absl::StatusOr<size_t> CheckpointReader::FindTable(std::string_view name) const {
  const auto found = std::ranges::find(tables_, name, &TableSpec::name);
  if (found != tables_.end()) return found - tables_.begin();
  return absl::NotFoundError(absl::StrCat(folder_, " holds no table ", Quoted(name)));
}

absl::StatusOr<Buffer> CheckpointReader::Attachment(std::string_view name) const {
  for (const auto& attachment : manifest_.attachments) {
    if (attachment->name == name) return Buffer::CopyOf<uint8_t>(attachment->data);
  }
  return absl::NotFoundError(absl::StrCat(folder_, " holds no ", name));
}

absl::Status CheckpointReader::ReadRows(size_t table, ShardRange shards, RowVisitor visit) const {
  for (const auto& part : manifest_.parts) {
    const bool overlaps = part->shard_begin < shards.end && part->shard_end > shards.begin;
    if (part->table_index != table || !overlaps) continue;
    PS_RETURN_IF_ERROR(ReadPart(*files_, folder_, *part, tables_[table], shards, visit));
  }
  return absl::OkStatus();
}

}  // namespace parashard
