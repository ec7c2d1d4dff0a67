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

// A save whose state is fixed, and which the servers are writing while training goes on.
class PendingSave {
 public:
  // Begins the next version under `folder`. It has all changes that had been acknowledged, and on
  // each server all or nothing of any other. A `delta` builds on the newest version, as far as the
  // servers know their changes since.
  static absl::StatusOr<std::unique_ptr<PendingSave>> Begin(TableClient& client, FileSystem& files,
                                                            const std::string& folder, bool delta);
  // Leaves nothing behind unless Commit succeeded.
  ~PendingSave();

  // Waits for the servers, makes the version whole, and gives its folder.
  absl::StatusOr<std::string> Commit(const Attachments& attachments);

  // Before Commit: the version will not be published.
  void Withhold() { manifest_.is_withheld = true; }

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

// Fails if a save with only `attachments` would hide the model in `folder` from those who read it:
// if the newest version has a part, such as a job's model card, that the save lacks.
absl::Status CheckHidesNoModel(FileSystem& files, const std::string& folder,
                               const Attachments& attachments);

// Commits the save that `begin` gives, and begins another if a server's restart spoils it.
absl::StatusOr<std::string> SaveDespiteRestarts(
    absl::FunctionRef<absl::StatusOr<std::unique_ptr<PendingSave>>()> begin,
    const Attachments& attachments, const Logger& log);

// Replaces all tables with those of `checkpoint`, or with none if it is null. If a file is damaged,
// they stay as they are. Other clients must connect again. The servers keep `owner`.
absl::Status ReplaceTables(TableClient& client, const CheckpointReader* checkpoint,
                           const std::string& owner = "");

}  // namespace parashard
