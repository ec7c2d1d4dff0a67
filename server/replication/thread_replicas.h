#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "server/replication/copy_receiver.h"
#include "server/replication/replica.h"

namespace parashard {

// The replicas that one thread owns. It keeps them in line with the map, and ships their logs. One
// message to a server carries the new records of all the thread's partitions that it backs up, and
// the next leaves when that one is answered, so a busy server sends few large messages.
//
// Not thread-safe: call from that thread.
class ThreadReplicas {
 public:
  // Runs a task on that thread, and then calls Ship.
  using Post = std::function<void(std::function<void()>)>;

  ThreadReplicas(const ReplicationContext& context, CopyReceiver& copies, size_t thread, Post post)
      : context_(context), copies_(copies), thread_(thread), post_(std::move(post)) {}

  // For the server's first map, before Configure: takes charge of the partitions that it holds.
  void AdoptPartitions(bool are_new);
  void Configure(std::shared_ptr<const ClusterMap> map);
  void Tick();
  // Lets go of the replicas and their channels. The partitions must log nothing more.
  void Stop();

  // Sends the backups what they lack. Call after any work that may have made records.
  void Ship();

  // Calls `on_done` once, on any thread, when the records are durable or have been refused.
  void Receive(uint64_t sender, const proto::AppendEntryT& entry,
               std::span<const LogRecord> records,
               std::function<void(proto::AppendResultT, Frames surplus)> on_done);

  // Null if the thread has no such replica.
  Replica* Find(uint32_t id);

  // Whether it needs a tick soon, and not only for its leases.
  bool is_waiting();
  // The most records that a partition's backups have not acknowledged.
  uint64_t lag();
  std::vector<proto::PartitionReportT> Report();

 private:
  struct SentEntry {
    uint32_t id;
    uint64_t epoch;
    uint64_t end;  // Of the log, when the entry was made.
  };
  struct Batch {
    const Primary::Peer* peer;
    proto::AppendRecordsT append;
    Frames frames;
    std::vector<SentEntry> sent;
  };
  // The message that a peer has not answered.
  struct InFlight {
    std::shared_ptr<Channel> channel;
    uint64_t call;
  };
  using PeerId = std::pair<uint64_t, uint64_t>;  // The member and its run.

  bool IsOwn(uint32_t id) const;
  void Configure(uint32_t id);
  void Discard(uint32_t id);
  // Makes a replica of the partition that it awaits, if that is complete.
  void TakeCopy(uint32_t id);
  // Discards the replica if `status` is an error, and gives whether it is OK.
  bool Check(uint32_t id, const absl::Status& status);
  void Send(Batch batch, Seconds now);
  void OnReply(PeerId peer, std::span<const SentEntry> sent, Seconds sent_at,
               const absl::StatusOr<Message>& message);

  const ReplicationContext& context_;
  CopyReceiver& copies_;
  const size_t thread_;
  const Post post_;
  std::shared_ptr<const ClusterMap> map_;
  std::map<uint32_t, Replica> replicas_;  // By partition.
  // The `learner_since` of each copy that it awaits or has taken, or the `reset_in` of an empty
  // one.
  std::map<uint32_t, uint64_t> expected_;
  std::set<uint32_t> awaited_;  // Those that it has not taken.
  std::set<uint32_t> damaged_;  // Those that the folder has, but that could not be recovered.
  std::map<PeerId, InFlight> in_flight_;
};

}  // namespace parashard
