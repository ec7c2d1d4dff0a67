#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "communicator/transport/calls/listener.h"
#include "coordinator/placement/placement_client.h"
#include "server/partition_set/partition_threads.h"
#include "server/replication/thread_replicas.h"

namespace parashard {

// A server's life as a member of a cluster. It reports to the coordinator, hands each map to the
// server's threads, and serves the requests of proto/replication.fbs. Thread-safe, except that the
// replicas belong to their threads.
class ClusterMember final : public Service {
 public:
  // Must be called on a thread after each of its tasks that may have changed its partitions.
  using FinishTask = std::function<void(size_t thread)>;

  // `self` is this run of the server, and `election` leads to the coordinator. An error that stops
  // it from being a member cancels `failure`.
  ClusterMember(const Runtime& runtime, const ServerOptions& options, Member self,
                std::shared_ptr<Election> election, PartitionSet& partitions,
                PartitionThreads& threads, Liveness& liveness, Cancellation& failure,
                FinishTask finish_task);

  // The partitions must have been recovered.
  void Join();
  // The threads must have stopped. Afterwards it no longer uses the partitions.
  void Stop();

  void Handle(Request request) override;
  void Tick() override;

  // The id of the cluster, or 0 until the server has its partitions.
  uint64_t cluster() const { return cluster_; }
  std::string coordinator_url() const { return election_->url(); }

  ThreadReplicas& replicas(size_t thread) { return replicas_[thread]; }
  // Null unless the server is the partition's primary, and may serve it. For its thread.
  std::shared_ptr<CommitGate> GateOf(uint32_t id);

 private:
  // What a thread has last said of its replicas.
  struct ThreadStatus {
    std::vector<proto::PartitionReportT> reports;
    uint64_t lag = 0;
    bool is_waiting = false;
    bool is_tick_posted = false;
  };

  void OnMap(const std::shared_ptr<const ClusterMap>& map);
  // Runs alone.
  void TakeFirstMap(const ClusterMap& map);
  absl::Status ReceiveRecords(uint64_t sender, proto::AppendRecordsT append, Request& request);
  // Posts `task`, and afterwards ships the thread's records and notes its status.
  void PostAndReport(size_t thread, std::function<void()> task);
  void SendReport(std::vector<proto::PartitionReportT> reports);
  // Logs once that the coordinator cannot be reached, as its address may simply be wrong.
  void TellOfAbsence();
  void PublishMetrics(const ClusterMap& map, uint64_t lag) const;

  const Runtime& runtime_;
  const Member self_;
  const std::shared_ptr<Election> election_;
  PartitionThreads& threads_;
  Cancellation& failure_;
  const FinishTask finish_task_;
  const std::unique_ptr<Executor> copier_;
  MemberChannels channels_;
  const ReplicationContext context_;
  CopyReceiver copies_;
  std::atomic<uint64_t> cluster_{0};
  // Whether it offers the tables that it has from a list of servers to a new cluster.
  std::atomic<bool> brings_tables_{false};

  std::mutex mutex_;
  std::shared_ptr<const ClusterMap> map_;  // Null until one has this run.
  std::vector<ThreadStatus> statuses_;
  proto::ReportMemberT report_;  // The last that was sent.
  Seconds next_tick_{0};
  Seconds next_report_{0};
  bool has_told_of_absence_ = false;  // Only for Tick.

  std::deque<ThreadReplicas> replicas_;
  std::optional<PlacementClient> coordinator_;
};

}  // namespace parashard
