#include "checkpoint/convert/builder.h"

#include <utility>

#include "checkpoint/format.h"
#include "checkpoint/part.h"
#include "common/io/url.h"
#include "common/random.h"
#include "common/text.h"
#include "table/rows/cursor.h"
#include "table/spec_codec.h"

namespace parashard {
namespace {

constexpr size_t kBuckets = 256;

absl::Status AppendSorted(const std::string& rows, const TableSpec& spec, PartWriter& writer) {
  std::optional<Key> previous;
  for (const auto& [shard, key, row] : InStoredOrder(rows, spec.row_size())) {
    if (std::exchange(previous, key) == key) {
      return Invalid("table ", Quoted(spec.name), " has the key ", key, " twice");
    }
    PS_RETURN_IF_ERROR(writer.Append(shard, *row));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<CheckpointBuilder>> CheckpointBuilder::Begin(
    FileSystem& files, const std::string& folder) {
  PS_ASSIGN_OR_RETURN(NewVersion version, BeginVersion(files, folder));
  return std::unique_ptr<CheckpointBuilder>(new CheckpointBuilder(files, std::move(version)));
}

CheckpointBuilder::~CheckpointBuilder() { DiscardDraft(files_, version_); }

std::string CheckpointBuilder::PathOfBucket(size_t bucket) const {
  return NumberedName(version_.draft + "/bucket-", bucket);
}

absl::Status CheckpointBuilder::BeginTable(const TableSpec& spec) {
  PS_RETURN_IF_ERROR(spec.Validate());
  spec_ = spec;
  for (size_t bucket = 0; bucket < kBuckets; ++bucket) {
    PS_ASSIGN_OR_RETURN(auto file, files_.Create(PathOfBucket(bucket)));
    buckets_.push_back({std::move(file), EntryList(spec.row_size())});
  }
  return absl::OkStatus();
}

absl::Status CheckpointBuilder::Add(const Entry& row) {
  constexpr size_t kWriteBytes = 32 << 10;
  Bucket& bucket = buckets_[ShardOf(row.key()) * kBuckets / kShardCount];
  bucket.unwritten.Append(row);
  if (bucket.unwritten.view().size() < kWriteBytes) return absl::OkStatus();
  PS_RETURN_IF_ERROR(bucket.file->Append(bucket.unwritten.view()));
  bucket.unwritten.Clear();
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> CheckpointBuilder::EndTable() {
  const std::vector<Bucket> buckets = std::exchange(buckets_, {});
  PS_ASSIGN_OR_RETURN(const auto writer,
                      PartWriter::Create(files_, version_.draft, manifest_.tables.size(),
                                         spec_.row_size(), ShardRange()));
  for (size_t bucket = 0; bucket < kBuckets; ++bucket) {
    // An object can be read only once it is synced.
    if (IsUrl(version_.draft)) PS_RETURN_IF_ERROR(buckets[bucket].file->Sync());
    PS_ASSIGN_OR_RETURN(std::string rows, files_.ReadFile(PathOfBucket(bucket)));
    rows += buckets[bucket].unwritten.view();
    PS_RETURN_IF_ERROR(AppendSorted(rows, spec_, *writer));
    PS_RETURN_IF_ERROR(files_.Remove(PathOfBucket(bucket)));
  }
  PS_ASSIGN_OR_RETURN(proto::PartT part, writer->Finish());
  part.table_rows = part.entries;
  manifest_.tables.push_back(EncodeSpec(spec_));
  return manifest_.parts.emplace_back(std::make_unique<proto::PartT>(std::move(part)))->table_rows;
}

absl::StatusOr<std::string> CheckpointBuilder::Commit(Day today) {
  manifest_.id = UniqueId();
  manifest_.day = today;
  PS_RETURN_IF_ERROR(CommitVersion(files_, version_, std::move(manifest_)));
  return version_.folder;
}

}  // namespace parashard
