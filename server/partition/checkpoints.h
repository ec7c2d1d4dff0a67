#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <utility>

#include "checkpoint/reader.h"
#include "server/partition/cached_reply.h"
#include "server/rows/row_processor.h"

namespace parashard {

// A server's share of saving and loading checkpoints: it writes and reads the parts of its own
// shards. The client writes the manifest. Not thread-safe.
class Checkpoints {
 public:
  Checkpoints(FileSystem& files, const ServerOptions& options, TableSet& tables, RowProcessor& rows,
              WriteAheadLog& wal)
      : files_(files), options_(options), tables_(tables), rows_(rows), wal_(wal) {}

  absl::Status CheckFolder(const proto::CheckFolderT& check) const;

  // Waits for the previous save, takes copy-on-write snapshots of the tables, and starts to write
  // them in the background.
  absl::Status BeginSave(const proto::BeginSaveT& save);
  void AwaitSave(uint64_t id, const Responder& responder) const;
  // When the parts of a save were last written, in seconds since 1970, or 0.
  double last_save_time() const { return *last_save_time_; }

  // Opens the version, whose manifest must have `id`.
  absl::StatusOr<CheckpointReader> Open(const std::string& version, uint64_t id) const;
  // Reads all of this server's share, and checks that it would fit.
  absl::Status CheckLoad(const proto::CheckLoadT& check) const;
  // There must be no tables yet.
  absl::Status Load(const CheckpointReader& checkpoint);

 private:
  FileSystem& files_;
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
