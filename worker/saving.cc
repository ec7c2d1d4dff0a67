#include "worker/saving.h"

#include <memory>
#include <utility>
#include <vector>

#include "checkpoint/versions.h"
#include "common/random.h"
#include "table/spec_codec.h"

namespace parashard {
namespace {

constexpr char kLockName[] = "/.lock";

absl::Status WriteVersion(TableClient& client, FileSystem& files, const NewVersion& version,
                          const ModelCard& card) {
  proto::ManifestT manifest;
  std::vector<std::string> names;
  PS_ASSIGN_OR_RETURN(const std::vector<TableInfo> tables, client.Describe());
  for (const TableInfo& table : tables) {
    names.push_back(table.spec.name);
    manifest.tables.push_back(EncodeSpec(table.spec));
  }
  PS_ASSIGN_OR_RETURN(std::vector<proto::PartT> parts, client.SaveParts(version.folder, names));
  for (proto::PartT& part : parts)
    manifest.parts.push_back(std::make_unique<proto::PartT>(std::move(part)));
  const Buffer encoded = card.Encode();
  manifest.attachments.push_back(std::make_unique<proto::AttachmentT>(proto::AttachmentT{
      .name = ModelCard::kAttachment, .data = {encoded.view().begin(), encoded.view().end()}}));
  return CommitVersion(files, version, std::move(manifest));
}

}  // namespace

absl::Status CheckHoldsNoModel(FileSystem& files, const std::string& folder) {
  PS_ASSIGN_OR_RETURN(const auto latest, At("checkpoint.dir", FindLatestVersion(files, folder)));
  if (!latest) return absl::OkStatus();
  return Refused(folder,
                 " already holds a model. To train a new one, remove that folder, or name "
                 "another with --set checkpoint.dir=FOLDER.");
}

absl::StatusOr<std::unique_ptr<FolderClaim>> FolderClaim::Take(TableClient& client,
                                                               FileSystem& files,
                                                               const std::string& folder) {
  std::unique_ptr<FolderClaim> claim(new FolderClaim(files, folder));
  PS_ASSIGN_OR_RETURN(claim->is_new_, At("checkpoint.dir", files.CreateFolder(folder)));
  auto lock = files.Lock(folder + kLockName);
  if (absl::IsUnavailable(lock.status())) {
    return Refused("another job is training into ", folder,
                   ". Name another folder with --set checkpoint.dir=FOLDER.");
  }
  PS_ASSIGN_OR_RETURN(claim->lock_, At("checkpoint.dir", std::move(lock)));
  PS_RETURN_IF_ERROR(CheckHoldsNoModel(files, folder));

  const std::string probe = absl::StrCat(".probe-", absl::Hex(UniqueId()));
  absl::Status shared = files.WriteFile(folder + "/" + probe, "probe");
  if (shared.ok()) shared = client.CheckFolder(folder, probe);
  files.Remove(folder + "/" + probe).IgnoreError();
  PS_RETURN_IF_ERROR(At("checkpoint.dir", shared));
  return claim;
}

FolderClaim::~FolderClaim() {
  if (lock_ != nullptr) files_.Remove(folder_ + kLockName).IgnoreError();
  lock_.reset();
  if (const auto left = files_.List(folder_); is_new_ && left.ok() && left->empty())
    files_.Remove(folder_).IgnoreError();
}

absl::Status SaveModel(TableClient& client, FileSystem& files, const std::string& folder,
                       const ModelCard& card) {
  PS_ASSIGN_OR_RETURN(const NewVersion version, BeginVersion(files, folder));
  const absl::Status written = WriteVersion(client, files, version, card);
  if (!written.ok()) files.Remove(version.folder).IgnoreError();
  return At("cannot save the model", written);
}

}  // namespace parashard
