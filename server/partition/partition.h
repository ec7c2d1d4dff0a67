#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <utility>

#include "common/concurrency/scoped_executor.h"
#include "server/partition/state_machine.h"
#include "server/partition/storage.h"

namespace parashard {

// A range of logical shards, of all tables. It is the unit of order, duplicate detection, log,
// snapshot and memory budget, and shares none of these with the server's other partitions.
//
// Not thread-safe: one thread owns it, and takes a request from its checks to its rows.
class Partition {
 public:
  // With no `folder`, it keeps no log. Other partitions may share the context's executors.
  Partition(const PartitionContext& context, const Logger& log, SnapshotTurn& turn,
            PartitionShards shards, std::unique_ptr<PartitionFolder> folder);
  // Abandons the snapshot and the save that are under way.
  ~Partition() { StopBackgroundWork(); }

  void StopBackgroundWork();

  // Answers the request, now or later. Call FinishRequests soon afterwards.
  void Serve(const PartitionRequest& request);
  // Applies the pushes that Serve has only acknowledged, and starts a snapshot if one is due.
  void FinishRequests();

  // Long work is done in slices, between requests.
  bool has_slice() {
    return state_.is_shrinking() ? !state_.rows().is_pinning() : !waiting_.empty();
  }
  void RunSlice();

  proto::TableReplyT Describe();

  // For a primary that is deposed. Drops the requests that it has received but not applied.
  void DropRequests();

  const PartitionContext& context() const { return context_; }
  StateMachine& state() { return state_; }
  // Null if it keeps no log.
  Storage* storage() { return storage_ ? &*storage_ : nullptr; }

 private:
  // These answer the request, now or later, unless they fail.
  absl::Status Dispatch(const PartitionRequest& request);
  absl::Status Pull(const PartitionRequest& request, const proto::PullT& pull);
  absl::Status ReceiveChange(const PartitionRequest& request, DuplicateWindow& changes);

  // Applies the session's changes that are next in sequence, and serves the reads that follow them.
  void ApplyDueChanges(DuplicateWindow& changes);

  // For the reads that never wait.
  absl::StatusOr<Message> Read(const PartitionRequest& request);
  absl::StatusOr<Message> ListKeys(const proto::ListKeysT& list);
  absl::Status Fetch(SharedRequest& request, const proto::FetchT& fetch);

  ScopedExecutor snapshots_;
  ScopedExecutor saves_;
  ScopedExecutor log_writer_;
  const PartitionContext context_;
  Cancellation& failure_;
  StateMachine state_;
  std::optional<Storage> storage_;
  // The clients and sessions whose next change waits for a shrink, in the order of their arrival.
  std::deque<std::pair<uint64_t, uint64_t>> waiting_;
};

}  // namespace parashard
