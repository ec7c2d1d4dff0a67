#include "worker/checkpointing/saving.h"

#include <algorithm>
#include <ranges>
#include <utility>
#include <vector>

#include "checkpoint/chains.h"
#include "common/random.h"
#include "common/text.h"
#include "communicator/client/servers.h"
#include "prometheus/gauge.h"

namespace parashard {
namespace {

// A table that some servers had not yet created had no acknowledged rows, and is left out.
absl::Status GatherParts(Servers::Replies& replies, proto::ManifestT& manifest) {
  std::map<std::string, std::vector<std::unique_ptr<proto::PartT>>> by_table;
  std::map<std::string, size_t> servers;
  for (proto::TableReplyT& reply : replies) {
    for (const auto& table : reply.tables) ++servers[table->spec->name];
    for (auto& part : reply.parts) {
      if (part->table_index >= reply.tables.size())
        return absl::DataLossError("a server's reply is malformed");
      by_table[reply.tables[part->table_index]->spec->name].push_back(std::move(part));
    }
  }
  for (const auto& table : replies[0].tables) {
    if (servers[table->spec->name] < replies.size()) continue;
    for (auto& part : by_table[table->spec->name]) {
      part->table_index = manifest.tables.size();
      manifest.parts.push_back(std::move(part));
    }
    manifest.tables.push_back(std::move(table->spec));
  }
  manifest.day = replies[0].day;
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<PendingSave>> PendingSave::Begin(TableClient& client,
                                                                FileSystem& files,
                                                                const std::string& folder,
                                                                bool delta) {
  PS_RETURN_IF_ERROR(client.servers().Epoch().status());
  PS_ASSIGN_OR_RETURN(NewVersion version, BeginVersion(files, folder));
  std::unique_ptr<PendingSave> save(new PendingSave(client, files, std::move(version)));
  proto::ManifestT& manifest = save->manifest_;
  manifest.id = UniqueId();
  proto::BeginSaveT begin{.folder = save->version_.draft, .id = manifest.id};
  // With no parent, or a broken chain, a base is what is needed.
  if (const auto parent = delta ? FindDeltaParent(files, folder) : absl::CancelledError();
      parent.ok() && parent->manifest.version < save->version_.number) {
    manifest.parent = parent->manifest.version;
    begin.parent_id = manifest.parent_id = parent->manifest.id;
    for (const TableSpec& table : parent->tables) begin.parent_tables.push_back(table.name);
  }
  PS_RETURN_IF_ERROR(client.servers().ChangeAll(TableRequest(begin)).status());
  return save;
}

PendingSave::~PendingSave() { DiscardDraft(files_, version_); }

absl::StatusOr<std::string> PendingSave::Commit(const Attachments& attachments) {
  PS_ASSIGN_OR_RETURN(
      Servers::Replies replies,
      client_.servers().ReadAll(TableRequest(proto::AwaitSaveT{.id = manifest_.id})));
  const auto restarted = std::ranges::find_if(replies, &proto::TableReplyT::was_restarted);
  was_interrupted_ = restarted != replies.end();
  if (was_interrupted_) {
    if (client_.servers().is_cluster())
      return absl::UnavailableError("a partition got a new primary during the save");
    return absl::UnavailableError(
        absl::StrCat("server ", restarted - replies.begin(), " was restarted during the save"));
  }
  PS_RETURN_IF_ERROR(GatherParts(replies, manifest_));
  if (std::ranges::none_of(manifest_.parts, [](const auto& part) { return part->is_delta; })) {
    manifest_.parent = manifest_.parent_id = 0;
  }
  for (const auto& [name, data] : attachments) {
    manifest_.attachments.push_back(std::make_unique<proto::AttachmentT>(
        proto::AttachmentT{.name = name, .data = {data.view().begin(), data.view().end()}}));
  }
  PS_RETURN_IF_ERROR(CommitVersion(files_, version_, std::move(manifest_)));
  client_.servers()
      .runtime()
      .metrics
      ->Gauge({"trainer_checkpoint_timestamp_seconds",
               "When this process last completed a checkpoint."})
      .Set(UnixTime());
  return version_.folder;
}

absl::Status CheckHidesNoModel(FileSystem& files, const std::string& folder,
                               const Attachments& attachments) {
  PS_ASSIGN_OR_RETURN(const std::vector<std::string> versions, ListVersions(files, folder));
  for (const std::string& version : std::views::reverse(versions)) {
    const absl::StatusOr<proto::ManifestT> manifest = ReadManifest(files, version);
    if (IsAccessError(manifest.status())) return manifest.status();
    if (!manifest.ok()) continue;
    for (const auto& attachment : manifest->attachments) {
      if (attachments.contains(attachment->name)) continue;
      return Refused(version, " is the model of a job or of another program. It has the part ",
                     Quoted(attachment->name),
                     ", which this save lacks and would hide. Save to another folder.");
    }
    break;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> SaveDespiteRestarts(
    absl::FunctionRef<absl::StatusOr<std::unique_ptr<PendingSave>>()> begin,
    const Attachments& attachments, const Logger& log) {
  constexpr int kTries = 5;
  for (int tries = 1;; ++tries) {
    PS_ASSIGN_OR_RETURN(const auto save, begin());
    absl::StatusOr<std::string> version = At(kCannotSave, save->Commit(attachments));
    if (!save->was_interrupted() || tries == kTries) return version;
    log(absl::StrCat(version.status().message(), ". Trying again."));
  }
}

absl::Status ReplaceTables(TableClient& client, const CheckpointReader* checkpoint,
                           const std::string& owner) {
  if (checkpoint == nullptr) return client.servers().Load("", 0, owner);
  return client.servers().Load(checkpoint->folder(), checkpoint->manifest().id, owner);
}

}  // namespace parashard
