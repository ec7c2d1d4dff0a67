#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <utility>

#include "checkpoint/reader.h"
#include "server/partition/cached_reply.h"
#include "server/rows/row_processor.h"

namespace parashard {

// Checks that the server may write in a folder, and that it shares that folder with the client.
absl::Status CheckFolder(FileSystem& files, const ServerOptions& options,
                         const proto::CheckFolderT& check);

// Opens the version, whose manifest must have `id`, if the server may read there.
absl::StatusOr<CheckpointReader> OpenCheckpoint(FileSystem& files, const ServerOptions& options,
                                                const std::string& version, uint64_t id);

// A partition's share of saving and loading checkpoints: it writes and reads the parts of its own
// shards. The client writes the manifest. Not thread-safe.
class Checkpoints {
 public:
  Checkpoints(const ServerOptions& options, TableSet& tables, RowProcessor& rows,
              WriteAheadLog& wal)
      : options_(options), tables_(tables), rows_(rows), wal_(wal) {}

  // Waits for the previous save, takes copy-on-write snapshots of the tables, and starts to write
  // them in the background.
  absl::Status BeginSave(const proto::BeginSaveT& save);
  void AwaitSave(uint64_t id, const PartitionResponder& responder) const;
  // When the parts of a save were last written, in seconds since 1970, or 0.
  double last_save_time() const { return *last_save_time_; }

  // There must be no tables yet.
  absl::Status Load(const CheckpointReader& checkpoint);

 private:
  const ServerOptions& options_;
  TableSet& tables_;
  RowProcessor& rows_;
  WriteAheadLog& wal_;
  std::deque<std::pair<uint64_t, std::shared_ptr<CachedReply>>> saves_;  // The latest, by id.
  // The writer's thread may outlive this.
  const std::shared_ptr<std::atomic<double>> last_save_time_ =
      std::make_shared<std::atomic<double>>(0);
};

}  // namespace parashard
