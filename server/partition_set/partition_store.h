#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "communicator/transport/runtime.h"
#include "server/partition/partition.h"
#include "server/wal/server_folder.h"

namespace parashard {

// The number of threads that own a server's partitions.
size_t ThreadCount(const ServerOptions& options);

// Makes, recovers and removes a server's partitions, with their folders and spills. It must outlive
// them, and at most one may exist for each id.
//
// Place must run alone. The other methods are thread-safe, for different ids.
class PartitionStore {
 public:
  using Partitions = std::map<uint32_t, std::unique_ptr<Partition>>;  // By id.
  using Fill = std::function<absl::Status(uint32_t id, StateMachine&)>;

  // The folder in which a snapshot from another server arrives.
  struct Incoming {
    std::string path;
    uint64_t set = 0;
    std::unique_ptr<PartitionFolder> folder;  // Null if the server has no log.
  };

  // `folder` may be null. `wake` is as in SnapshotTurn.
  PartitionStore(const Runtime& runtime, const ServerOptions& options, ServerFolder* folder,
                 Cancellation& failure, std::function<void()> wake);

  // Upgrades a folder of format 1, and takes the folder's placement.
  absl::Status Prepare();

  // For the partitions that are made from now on. In a cluster, only the number of ranges counts.
  void Place(const proto::OpenSessionT& placement, uint64_t cluster);
  const std::optional<proto::OpenSessionT>& placement() const { return placement_; }
  uint64_t cluster() const { return cluster_; }
  ShardMap ranges() const { return {placement_->server_count}; }

  // Shares the memory budget out among these partitions.
  void ShareBudgetAmong(std::span<const uint32_t> ids);

  // The partitions that the folder holds.
  std::vector<uint32_t> stored() const;
  // Recovers some of those. Adds the number of log records that it replays to `records`. With
  // `drops_damaged` it leaves out those whose files are damaged, which stay until they are
  // replaced.
  absl::StatusOr<Partitions> Open(std::span<const uint32_t> ids, bool drops_damaged,
                                  uint64_t& records);

  // Makes new partitions, which `fill` prepares unless it is null. In one durable step they then
  // replace those that the folder has under their ids. After an error the folder is as it was.
  absl::StatusOr<Partitions> Create(std::span<const uint32_t> ids, const Fill& fill);

  // These make a partition from a snapshot, whose files the caller writes in between.
  absl::StatusOr<Incoming> BeginCopy(uint32_t id);
  absl::StatusOr<std::unique_ptr<Partition>> FinishCopy(uint32_t id, Incoming incoming,
                                                        proto::SnapshotT snapshot);
  void AbandonCopy(const Incoming& incoming);

  // Finishes the partition's save and its log, and frees its memory. The folder keeps its state.
  absl::Status Close(std::unique_ptr<Partition> partition);
  // Removes a partition that is closed from the folder.
  absl::Status Remove(uint32_t id);

  // See SpillOpener.
  absl::StatusOr<std::string> ScratchPath() { return spill_.ScratchPath(); }

 private:
  bool has_log() const { return options_.storage.has_log(); }
  std::unique_ptr<Partition> New(uint32_t id, PartitionShards shards,
                                 std::unique_ptr<PartitionFolder> folder);
  absl::Status Migrate(std::unique_ptr<PartitionFolder> format_1);

  const Runtime& runtime_;
  const ServerOptions& options_;
  ServerFolder* const folder_;
  Cancellation& failure_;
  SpillOpener spill_;
  SnapshotTurn turn_;
  std::optional<proto::OpenSessionT> placement_;
  uint64_t cluster_ = 0;
  std::atomic<uint32_t> server_shards_{0};
  // For the snapshots of all partitions, and then for the saves and the logs of each thread's.
  std::vector<std::unique_ptr<Executor>> writers_;
};

}  // namespace parashard
