#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "communicator/transport/calls/listener.h"
#include "server/inbox.h"
#include "server/partition_set/partition_set.h"
#include "server/partition_set/partition_threads.h"
#include "server/replication/cluster_member.h"
#include "server/server_metrics.h"

namespace parashard {

// Serves the table requests of proto/table_service.fbs, by handing each to the threads that own its
// partitions. Once `failure` is cancelled, nothing more is answered.
//
// A push takes this path from request to acknowledgement:
// 1. Handle posts it to those threads. All further steps are for one partition.
// 2. Partition::Serve (partition/partition.h) gives it to its session's DuplicateWindow
//    (partition/sessions.h), which drops duplicates, restores the client's order and makes its
//    CachedReply.
// 3. StateMachine::ApplyAndLog (partition/state_machine.h) reserves a position in the log, by
//    WriteAheadLog::ReservePosition (wal/write_ahead_log.h), and validates the push. StepGroups
//    holds a sync push until all trainers have sent that step.
// 4. StateMachine::SubmitStep calls CachedReply::SendWhenDurable (partition/cached_reply.h), which
//    holds the answer until the log is durable up to the reserved position.
// 5. ApplyAndLog appends the partition's slice. Once that is written, or synced under the
//    durability fsync, the thread that did so lets the answer go.
// 6. In a cluster, the record also goes to the backups (replication/primary.h), and a CommitGate
//    (partition/commit_gate.h) holds the answer until all have it.
// 7. GatheredReply (partition/gathered_reply.h) replies once all partitions have answered.
// 8. Partition::FinishRequests changes the rows, while the client prepares its next request.
class TableService final : public Service {
 public:
  // `folder` may be null.
  TableService(const Runtime& runtime, Listener& listener, ServerOptions options,
               ServerFolder* folder, Cancellation& failure);
  ~TableService() override;

  // Must succeed before the first request.
  absl::Status Recover();

  // For a server whose options have a cluster, before Recover. Gives the service for the requests
  // of the other members.
  Service& BecomeMember(Member self, std::shared_ptr<Election> election);

  void Handle(Request request) override;
  void Tick() override;

 private:
  // A request on its way to the threads. The first of them takes it from the inbox.
  struct Posted {
    Inbox::Call call;
    proto::TableRequestT header;
    std::mutex taking;
    std::shared_ptr<SharedRequest> request;
    std::shared_ptr<GatheredReply> reply;
  };

  // Which clients one round of periodic work takes for dead. All partitions must agree on that.
  struct DeadClients {
    std::mutex mutex;
    std::map<uint64_t, bool> is_dead;
  };

  void Take(Posted& posted);
  void Serve(Posted& posted, size_t thread);
  // These two run alone.
  void OpenSession(Posted& posted);
  void Load(Posted& posted);
  // For the requests that only read files, which takes long and needs no partition.
  void CheckInBackground(const std::shared_ptr<Posted>& posted);

  // Fails unless the server may answer for the partition. In a cluster, gives its gate.
  absl::StatusOr<std::shared_ptr<CommitGate>> Admit(const proto::TableRequestT& request,
                                                    uint32_t id);
  // Whether the server decides what happens to the partition, which a backup does not.
  bool Leads(uint32_t id) { return member_ == nullptr || member_->GateOf(id) != nullptr; }
  // Calls `visit` for each partition of `thread`, unless the server has failed.
  void ForPartitionsOf(size_t thread, absl::FunctionRef<void(uint32_t id, Partition&)> visit);
  // Finishes the requests that the thread has served, and posts its next slice of long work.
  void FinishRequests(size_t thread);
  void RunSlice(size_t thread);
  void RunPeriodicWork(size_t thread, ServerMetrics::Round& round, DeadClients& dead);

  const Runtime& runtime_;
  Liveness& liveness_;
  const ServerOptions options_;
  Cancellation& failure_;
  Seconds next_periodic_work_{0};  // Only for the socket's events.
  Inbox inbox_;
  ServerMetrics metrics_;
  PartitionThreads threads_;
  std::vector<char> is_slice_posted_;  // For each thread.
  // Null without a cluster. It must outlive the partitions, whose snapshots may be its copies.
  std::unique_ptr<ClusterMember> member_;
  PartitionSet partitions_;
  const std::unique_ptr<Executor> checker_;
};

}  // namespace parashard
