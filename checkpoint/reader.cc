#include "checkpoint/reader.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <span>
#include <utility>

#include "checkpoint/format.h"
#include "checkpoint/part.h"
#include "checkpoint/versions.h"
#include "common/concurrency/thread_pool.h"
#include "common/io/url.h"
#include "common/text.h"
#include "table/spec_codec.h"

namespace parashard {
namespace {

std::optional<size_t> IndexOf(const std::vector<TableSpec>& tables, std::string_view name) {
  const auto found = std::ranges::find(tables, name, &TableSpec::name);
  return found == tables.end() ? std::nullopt : std::optional<size_t>(found - tables.begin());
}

// The manifest must have been checked.
const proto::PartT& PartWith(const proto::ManifestT& manifest, size_t table, uint32_t shard) {
  return **std::ranges::find_if(manifest.parts, [&](const auto& part) {
    return part->table_index == table && shard >= part->shard_begin && shard < part->shard_end;
  });
}

// Checks that a shard's keys are ascending and distinct, which merging and loading rely on.
class AscendingCursor final : public Cursor {
 public:
  AscendingCursor(const PartReader& reader, const std::string& folder, uint32_t shard)
      : entries_(reader.Read(shard)), folder_(folder), part_(reader.part()) {}

  const Entry* Next() override {
    const Entry* entry = is_in_order_ ? entries_->Next() : nullptr;
    if (entry == nullptr) return nullptr;
    is_in_order_ = std::exchange(last_, entry->key()) < entry->key();
    return is_in_order_ ? entry : nullptr;
  }

  absl::Status status() const override {
    if (is_in_order_) return entries_->status();
    return Damaged(absl::StrCat(folder_, "/", part_.file),
                   absl::StrCat("key ", *last_, " is repeated or out of order"));
  }

 private:
  const std::unique_ptr<Cursor> entries_;
  const std::string& folder_;
  const proto::PartT& part_;
  std::optional<Key> last_;
  bool is_in_order_ = true;
};

std::string SiblingOf(const std::string& version, uint64_t number) {
  if (IsUrl(version))
    return (std::filesystem::path(version) / "").parent_path().parent_path() / VersionName(number);
  // The path may be "." or a link.
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(version, error);
  return (error ? std::filesystem::path(version) / ".." : real.parent_path()) / VersionName(number);
}

}  // namespace

absl::StatusOr<CheckpointReader> CheckpointReader::Open(FileSystem& files,
                                                        const std::string& folder) {
  PS_ASSIGN_OR_RETURN(const auto published, FindPublishedVersion(files, folder));
  if (published) return OpenLatest(files, *published);
  PS_ASSIGN_OR_RETURN(const CheckpointReader latest, OpenLatest(files, folder));
  return absl::NotFoundError(
      absl::StrCat("no version in ", folder,
                   " is published. To use an unpublished one, name it, as in ", latest.folder()));
}

absl::StatusOr<CheckpointReader> CheckpointReader::OpenLatest(FileSystem& files,
                                                              const std::string& folder) {
  PS_ASSIGN_OR_RETURN(const auto latest, FindLatestVersion(files, folder));
  if (!latest) return absl::NotFoundError("there is no finished checkpoint in " + folder);
  CheckpointReader reader(files);
  PS_ASSIGN_OR_RETURN(reader.chain_.emplace_back(), Version::Read(files, *latest));
  while (reader.chain_.back().manifest.parent != 0) {
    PS_ASSIGN_OR_RETURN(Version parent, reader.chain_.back().ReadParent(files));
    reader.chain_.push_back(std::move(parent));
  }
  return reader;
}

absl::StatusOr<CheckpointReader::Version> CheckpointReader::Version::ReadParent(
    FileSystem& files) const {
  PS_ASSIGN_OR_RETURN(Version parent, At(folder + " is a delta, and needs its parent",
                                         Read(files, SiblingOf(folder, manifest.parent))));
  PS_RETURN_IF_ERROR(CheckParent(parent));
  return parent;
}

absl::Status CheckpointReader::Version::CheckParent(const Version& parent) const {
  const auto has_base = [&](const auto& part) {
    const TableSpec& spec = tables[part->table_index];
    const std::optional<size_t> index = IndexOf(parent.tables, spec.name);
    return !part->is_delta || (index && parent.tables[*index].CheckTune(spec).ok());
  };
  if (parent.manifest.id == manifest.parent_id && std::ranges::all_of(manifest.parts, has_base))
    return absl::OkStatus();
  return absl::DataLossError(absl::StrCat(parent.manifest_path(),
                                          " is of another save than the one that the delta ",
                                          folder, " builds on"));
}

absl::StatusOr<CheckpointReader::Version> CheckpointReader::Version::Read(
    FileSystem& files, const std::string& folder) {
  Version version{.folder = folder};
  PS_ASSIGN_OR_RETURN(version.manifest, ReadManifest(files, folder));
  for (const auto& encoded : version.manifest.tables) {
    PS_ASSIGN_OR_RETURN(TableSpec spec, At(version.manifest_path(), DecodeSpec(encoded.get())));
    if (IndexOf(version.tables, spec.name))
      return Damaged(version.manifest_path(), "it lists table " + Quoted(spec.name) + " twice");
    version.tables.push_back(std::move(spec));
  }
  PS_RETURN_IF_ERROR(version.CheckParts());
  return version;
}

absl::Status CheckpointReader::Version::CheckParts() const {
  std::vector<uint32_t> covered(tables.size());
  for (const auto& part : manifest.parts) {
    if (part->table_index >= tables.size() || part->shard_begin != covered[part->table_index] ||
        part->shard_end <= part->shard_begin || part->file.find('/') != std::string::npos ||
        (part->is_delta && manifest.parent == 0) ||
        !std::ranges::is_sorted(part->blocks, {}, &proto::Block::shard)) {
      return Damaged(manifest_path(), "the part " + Quoted(part->file) + " is out of place");
    }
    covered[part->table_index] = part->shard_end;
  }
  if (std::ranges::count(covered, kShardCount) != std::ssize(covered)) {
    return Damaged(manifest_path(), "some shards have no part");
  }
  return absl::OkStatus();
}

std::string CheckpointReader::Version::manifest_path() const {
  return std::filesystem::path(folder) / kManifestName;
}

absl::StatusOr<size_t> CheckpointReader::FindTable(std::string_view name) const {
  if (const std::optional<size_t> index = IndexOf(tables(), name)) return *index;
  std::string names;
  for (const TableSpec& table : tables()) {
    absl::StrAppend(&names, names.empty() ? ", only " : ", ", Quoted(table.name));
  }
  return absl::NotFoundError(absl::StrCat(folder(), " holds no table ", Quoted(name), names));
}

uint64_t CheckpointReader::Version::CountRows(size_t table) const {
  uint64_t rows = 0;
  for (const auto& part : manifest.parts) rows += part->table_index == table ? part->table_rows : 0;
  return rows;
}

absl::StatusOr<Buffer> CheckpointReader::Version::Attachment(std::string_view name) const {
  for (const auto& attachment : manifest.attachments) {
    if (attachment->name == name) return Buffer::CopyOf<uint8_t>(attachment->data);
  }
  return absl::NotFoundError(absl::StrCat(folder, " holds no ", name));
}

absl::Status CheckpointReader::Read(size_t table, ShardRange shards, EntryVisitor visit) const {
  return ReadChanges(table, shards, chain_.size(), [&](const Entry& entry) {
    return entry.kind == EntryKind::kDeletion ? absl::OkStatus() : visit(entry);
  });
}

bool CheckpointReader::BuildsOnParent(size_t table, uint32_t shard, size_t count) const {
  return std::ranges::all_of(std::span(chain_).first(count), [&](const Version& version) {
    return PartWith(version.manifest, *IndexOf(version.tables, tables()[table].name), shard)
        .is_delta;
  });
}

absl::Status CheckpointReader::ReadChanges(size_t table, ShardRange shards, size_t count,
                                           EntryVisitor visit) const {
  const TableSpec& spec = tables()[table];
  std::vector<std::optional<PartReader>> open(chain_.size());
  for (uint32_t shard = shards.begin; shard < shards.end; ++shard) {
    std::unique_ptr<Cursor> entries;
    for (size_t age = 0; age == 0 || (age < count && open[age - 1]->part().is_delta); ++age) {
      if (const Version& version = chain_[age];
          !open[age] || shard >= open[age]->part().shard_end) {
        const proto::PartT& part =
            PartWith(version.manifest, *IndexOf(version.tables, spec.name), shard);
        PS_ASSIGN_OR_RETURN(open[age],
                            PartReader::Open(*files_, version.folder, part, spec.row_size()));
      }
      std::unique_ptr<Cursor> older =
          std::make_unique<AscendingCursor>(*open[age], chain_[age].folder, shard);
      entries = age == 0 ? std::move(older) : Overlay(std::move(entries), std::move(older));
    }
    PS_RETURN_IF_ERROR(ForEach(*entries, visit));
  }
  return absl::OkStatus();
}

absl::Status CheckpointReader::CheckComplete() const {
  for (const Version& version : chain_) PS_RETURN_IF_ERROR(version.CheckComplete(*files_));
  return absl::OkStatus();
}

absl::Status CheckpointReader::Version::CheckComplete(FileSystem& files) const {
  const int threads = IsUrl(folder) ? kParallelObjectRequests : 1;
  return ForEachInParallel(manifest.parts.size(), threads, [&](size_t index) {
    const proto::PartT& part = *manifest.parts[index];
    return PartReader::Open(files, folder, part, tables[part.table_index].row_size()).status();
  });
}

absl::Status CheckpointReader::Version::Verify(FileSystem& files) const {
  for (const auto& part : manifest.parts) {
    PS_ASSIGN_OR_RETURN(
        const PartReader reader,
        PartReader::Open(files, folder, *part, tables[part->table_index].row_size()));
    for (uint32_t shard = part->shard_begin; shard < part->shard_end; ++shard) {
      AscendingCursor entries(reader, folder, shard);
      PS_RETURN_IF_ERROR(ForEach(entries, [](const Entry&) { return absl::OkStatus(); }));
    }
  }
  return absl::OkStatus();
}

}  // namespace parashard
