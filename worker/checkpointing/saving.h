#pragma once

#include <map>
#include <memory>
#include <string>

#include "checkpoint/reader.h"
#include "checkpoint/versions.h"
#include "communicator/client/table_client.h"

// Saving and loading all of a cluster's tables. Folders must be absolute, and shared by the client
// and all servers.
namespace parashard {

using Attachments = std::map<std::string, Buffer>;

inline constexpr char kCannotSave[] = "cannot save the model";

// A save that the servers are writing from copy-on-write snapshots, while training goes on.
class PendingSave {
 public:
  // Begins the next version under `folder`. It holds every acknowledged change. Of any other
  // change, each server's part holds all or nothing. A `delta` builds on the newest version, where
  // the servers know their changes since then.
  static absl::StatusOr<std::unique_ptr<PendingSave>> Begin(TableClient& client, FileSystem& files,
                                                            const std::string& folder, bool delta);
  // Leaves nothing behind unless Commit succeeded.
  ~PendingSave();

  // Waits for the servers, commits the version atomically, and returns its folder.
  absl::StatusOr<std::string> Commit(const Attachments& attachments);

  // Keeps followers and other readers from using the version. Call it before Commit.
  void MarkUnpublished() { manifest_.is_unpublished = true; }

  uint64_t number() const { return version_.number; }
  // Whether Commit failed because a server was restarted. A new save may then succeed.
  bool was_interrupted() const { return was_interrupted_; }

 private:
  PendingSave(TableClient& client, FileSystem& files, NewVersion version)
      : client_(client), files_(files), version_(std::move(version)) {}

  TableClient& client_;
  FileSystem& files_;
  const NewVersion version_;
  proto::ManifestT manifest_;
  bool was_interrupted_ = false;
};

// Fails if the newest version in `folder` has an attachment, such as a job's model card, that
// `attachments` lacks. Saving would then hide that model from its readers.
absl::Status CheckHidesNoModel(FileSystem& files, const std::string& folder,
                               const Attachments& attachments);

// Commits the save that `begin` returns. Retries a few times if a server's restart interrupts it.
absl::StatusOr<std::string> SaveDespiteRestarts(
    absl::FunctionRef<absl::StatusOr<std::unique_ptr<PendingSave>>()> begin,
    const Attachments& attachments, const Logger& log);

// Replaces all tables with those of `checkpoint`, or with none if it is null. If a file is damaged,
// the tables stay as they are. Other clients must connect again. The servers store `owner`: see
// TableOwner.
absl::Status ReplaceTables(TableClient& client, const CheckpointReader* checkpoint,
                           const std::string& owner = "");

}  // namespace parashard
