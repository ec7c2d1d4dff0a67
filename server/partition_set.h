#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "communicator/transport/runtime.h"
#include "server/partition/partition.h"
#include "server/wal/server_folder.h"

namespace parashard {

// The index of the thread that owns a server's partition.
inline size_t ThreadOf(size_t partition, size_t threads) {
  return partition * threads / kMaxPartitions;
}

// The number of threads that own a server's partitions.
size_t ThreadCount(const ServerOptions& options);

// A server's partitions, and whatever concerns all of them at once: recovery, placement, sessions
// and loads. A server has no partitions until a client or its folder says which shards are its own.
//
// Each partition may be used by its thread. The other methods must run alone, unless they say
// otherwise.
class PartitionSet {
 public:
  // `folder` may be null. `wake` is as in SnapshotTurn.
  PartitionSet(const Runtime& runtime, const ServerOptions& options, ServerFolder* folder,
               Cancellation& failure, std::function<void()> wake);
  // Abandons the snapshots and saves that are under way, and seals the logs.
  ~PartitionSet();

  // Brings back what the folder holds. Without tables there, it loads the options' checkpoint.
  absl::Status Recover();

  size_t size() const { return partitions_.size(); }
  Partition& operator[](size_t index) const { return *partitions_[index]; }

  // Gives the id of the client's session in all partitions. The placement is the server's index in
  // the client's list of servers. It may change only while there are no tables.
  absl::StatusOr<uint64_t> OpenSession(uint64_t client, const proto::OpenSessionT& placement);

  // Reads all of a server's share of a version, and checks that it would fit. Thread-safe.
  absl::Status CheckLoad(const proto::CheckLoadT& check, ShardRange server) const;
  // Makes CheckLoad give up. Thread-safe.
  void Interrupt() { is_stopping_ = true; }

  // Replaces all partitions with ones that hold a version, and no session but the loader's. The
  // load must be that session's next change in every partition, and afterwards counts as applied.
  //
  // After an error it has not been applied. A server with a log then has its tables from before,
  // and so does any server that could not open the version. Otherwise the server has no tables.
  absl::Status Load(const SharedRequest& request);

 private:
  using Fill = std::function<absl::Status(size_t index, StateMachine&)>;

  // What the partitions that replace others take over from them.
  struct Inheritance {
    proto::StoredSessionT session;
    std::map<std::string, Traffic> traffic;
  };

  bool has_log() const { return options_.storage.has_log(); }
  bool has_tables() const;
  std::unique_ptr<Partition> NewPartition(size_t index, PartitionShards shards,
                                          std::unique_ptr<PartitionFolder> folder);
  // Calls `work` for the index of each partition of `server`, on several threads.
  absl::Status ForAll(ShardRange server, absl::FunctionRef<absl::Status(uint32_t)> work) const;

  absl::Status Migrate(std::unique_ptr<PartitionFolder> format_1);
  // Gives the number of log records that were replayed.
  absl::StatusOr<uint64_t> OpenStored();
  // A crash may have left a table's creation in only some logs. Its client may be gone too, and
  // another must not then create the table with other settings in the rest.
  absl::Status FinishCreatingTables();
  absl::Status LoadAtStart(const Preload& preload);
  absl::Status Place(const proto::OpenSessionT& placement);

  void StopBackgroundWork();
  // Drops the partitions, and fails the requests that wait in them. The folder keeps their state.
  absl::Status Close(const absl::Status& reason);
  // Makes new partitions, which `fill` prepares unless it is null, and commits them to the folder.
  absl::Status Create(const proto::OpenSessionT& placement, const Fill& fill);

  const Runtime& runtime_;
  const ServerOptions& options_;
  ServerFolder* const folder_;
  Cancellation& failure_;
  std::atomic<bool> is_stopping_{false};
  SpillOpener spill_;
  SnapshotTurn turn_;
  std::optional<proto::OpenSessionT> placement_;
  std::vector<std::unique_ptr<Partition>> partitions_;
  // For the snapshots of all partitions, and then for the saves and the logs of each thread's.
  std::vector<std::unique_ptr<Executor>> writers_;
};

}  // namespace parashard
