#include "checkpoint/rollback.h"

#include <memory>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "checkpoint/part.h"
#include "checkpoint/versions.h"
#include "common/random.h"

namespace parashard {

absl::StatusOr<std::string> RollBack(FileSystem& files, const std::string& folder,
                                     const CheckpointReader& target) {
  PS_RETURN_IF_ERROR(target.CheckComplete());
  PS_ASSIGN_OR_RETURN(const NewVersion version, BeginVersion(files, folder));
  const absl::Cleanup remove_draft = [&] { DiscardDraft(files, version); };
  proto::ManifestT manifest = target.manifest();
  manifest.parent = manifest.version;
  manifest.parent_id = std::exchange(manifest.id, UniqueId());
  manifest.is_unpublished = false;
  for (std::unique_ptr<proto::PartT>& part : manifest.parts) {
    PS_ASSIGN_OR_RETURN(const auto writer,
                        PartWriter::Create(files, version.draft, part->table_index,
                                           target.tables()[part->table_index].row_size(),
                                           {part->shard_begin, part->shard_end}));
    PS_ASSIGN_OR_RETURN(proto::PartT empty, writer->Finish());
    empty.is_delta = true;
    empty.table_rows = part->table_rows;
    empty.table_candidates = part->table_candidates;
    *part = std::move(empty);
  }
  PS_RETURN_IF_ERROR(CommitVersion(files, version, std::move(manifest)));
  return version.folder;
}

}  // namespace parashard
