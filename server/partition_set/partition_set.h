#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "server/partition_set/partition_store.h"

namespace parashard {

// The partitions that a server holds, and whatever concerns several at once: recovery, placement,
// sessions and loads. A server has none until its folder, a client or a coordinator says which are
// its own.
//
// Each partition belongs to a thread, which may call the methods that name it or that thread. The
// other methods must run alone, unless they say otherwise.
class PartitionSet {
 public:
  using Ids = std::span<const uint32_t>;

  // `folder` may be null. `wake` is as in SnapshotTurn.
  PartitionSet(const Runtime& runtime, const ServerOptions& options, ServerFolder* folder,
               Cancellation& failure, std::function<void()> wake);
  // Abandons the snapshots and saves that are under way, and seals the logs.
  ~PartitionSet();

  // Brings back what the folder holds. Without tables there, it loads the options' checkpoint.
  absl::Status Recover();

  // Null if the server does not hold it.
  Partition* Find(uint32_t id) const;
  const PartitionStore::Partitions& OfThread(size_t thread) const { return by_thread_[thread]; }
  bool has_tables() const;
  // Whether Recover has loaded the options' checkpoint.
  bool is_preloaded() const { return is_preloaded_; }
  PartitionStore& store() { return store_; }

  // For a client that has a list of servers: gives the server the range at its index in that list.
  // That may change only while there are no tables.
  absl::Status Place(const proto::OpenSessionT& placement);

  // For a server's first map. With `brings_tables` it keeps those that it has from a list of
  // servers. It makes the rest of `ids` as empty partitions.
  absl::Status JoinCluster(uint64_t cluster, uint32_t ranges, Ids ids, bool brings_tables);
  void Add(uint32_t id, std::unique_ptr<Partition> partition);
  std::unique_ptr<Partition> Take(uint32_t id);

  // Opens the client's session in those of `ids` that lack it.
  void OpenSession(uint64_t client, Ids ids) const;

  // Reads all that a version has for some partitions, and checks that it would fit. Thread-safe.
  absl::Status CheckLoad(const proto::CheckLoadT& check, std::span<const ShardRange> shards) const;
  // Makes CheckLoad give up. Thread-safe.
  void Interrupt() { is_stopping_ = true; }

  // Replaces partitions with ones that hold a version, and no session but the loader's. The load
  // must be that session's next change in each, and afterwards counts as applied. For each one that
  // it has replaced, `records` gets what tells its backups to do the same.
  //
  // After an error it has not been applied. A server with a log then has its tables from before,
  // and so does any server that could not open the version. Otherwise the partitions are empty.
  absl::Status Load(const SharedRequest& request, Ids ids,
                    std::map<uint32_t, proto::TablesReplacedT>& records);
  // For a backup. After an error the server no longer has the partition in memory.
  absl::Status LoadAsPrimaryDid(uint32_t id, const proto::TablesReplacedT& record);

 private:
  std::vector<uint32_t> ids() const;
  absl::Status Adopt(absl::StatusOr<PartitionStore::Partitions> partitions);
  // Fails the requests that wait in the partitions, and closes them.
  absl::Status Close(Ids ids, const absl::Status& reason);
  // Replaces all partitions with those of another placement.
  absl::Status CreateRange(const proto::OpenSessionT& placement, const PartitionStore::Fill& fill);
  // A crash may have left a table's creation in only some logs. Its client may be gone too, and
  // another must not then create the table with other settings in the rest.
  absl::Status FinishCreatingTables();
  absl::Status LoadAtStart(const Preload& preload);

  const Runtime& runtime_;
  const ServerOptions& options_;
  ServerFolder* const folder_;
  Cancellation& failure_;
  std::atomic<bool> is_stopping_{false};
  bool is_preloaded_ = false;
  PartitionStore store_;
  std::vector<PartitionStore::Partitions> by_thread_;
};

}  // namespace parashard
