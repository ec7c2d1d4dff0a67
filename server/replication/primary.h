#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>

#include "server/replication/context.h"
#include "server/replication/copy_sender.h"
#include "server/replication/log_tail.h"

namespace parashard {

// Until when each member may answer reads, by leases that this replica has granted as its backup.
using Leaseholders = std::map<uint64_t, Seconds>;

// What a replica does as its partition's primary, for one epoch. It first aligns the logs of the
// set, and waits out the leases of former primaries. Then it serves: it sends each record to its
// backups, and opens its gate as they acknowledge them. It also brings a learner up to date.
//
// Not thread-safe: call from the partition's thread.
class Primary {
 public:
  // A backup, or a learner that has its copy.
  struct Peer {
    Incarnation incarnation;
    std::shared_ptr<Channel> channel;
    // The end of its log, once it has said so in this epoch.
    std::optional<uint64_t> end;
    // Whether a commit waits for it. A learner is required once it has nearly caught up.
    bool is_required = true;
    Seconds lease_end{0};
    Seconds next_attempt{0};
    // When it got its copy. Answers to earlier entries are about the replica that it had before.
    Seconds copied_at{0};
  };

  // `tail` and `leaseholders` are the replica's.
  Primary(const ReplicationContext& context, uint32_t id, uint64_t epoch, LogTail& tail,
          const Leaseholders& leaseholders);
  // The answers that the gate holds are refused.
  ~Primary();

  // For a map that has this epoch.
  void Configure(const ClusterMap& map);

  // Tells the gate when this replica's log is durable up to its present end. Call after each
  // record.
  void WatchOwnLog();
  // Moves the commit point, and notices that it may serve. Call after anything has happened.
  void Advance();
  // Moves the learner's copy on, and notices silent peers.
  void Tick();

  const std::map<uint64_t, Peer>& peers() const { return peers_; }
  // What to send that peer now, or null. Adds the records' frames to `frames`.
  std::unique_ptr<proto::AppendEntryT> NextEntry(const Peer& peer, Seconds now,
                                                 Frames& frames) const;
  // Whether the records that `member` has beyond this log still follow it. They do not once this
  // primary may have logged records of its own, as when the answer was delayed past a removal.
  bool WantsSurplusOf(uint64_t member) const { return !has_begun_ && peers_.contains(member); }
  // The answer to an entry that was sent at `sent_at`, when the log ended at `end_then`. The
  // replica must have applied the result's surplus, if that is wanted.
  void OnResult(uint64_t member, const proto::AppendResultT& result, Seconds sent_at,
                uint64_t end_then);

  bool is_serving() const { return has_begun_ && !has_silent_backup_; }
  bool is_copying() const { return learner_ && learner_->progress == Progress::Copying; }
  // Whether only time or a tick can bring it forward.
  bool is_waiting() const;
  const std::shared_ptr<CommitGate>& gate() const { return gate_; }
  // The records that some backup has not acknowledged.
  uint64_t lag() const { return tail_.end() - committed_; }
  proto::PartitionReportT Report() const;

 private:
  using Progress = proto::LearnerProgress;

  struct Learner {
    Incarnation incarnation;
    std::shared_ptr<Channel> channel;
    uint64_t since;
    Progress progress = Progress::Copying;
    std::shared_ptr<CopySender> copy;  // Null before the snapshot, and once it has arrived.
    // The position of the snapshot, and later the one from which on it is required.
    uint64_t position = 0;
    Seconds last_accepted{0};
  };

  Partition& partition() const { return *context_.partitions.Find(id_); }
  bool IsSilent(Channel& channel) const;
  // Whether all backups have this log, and no former primary can still answer.
  bool MayBegin() const;
  void AdvanceCopy();
  void FailLearner(const absl::Status& reason);
  // The position below which all peers but `except` have the log.
  uint64_t KeepFrom(const Peer* except) const;

  const ReplicationContext& context_;
  const uint32_t id_;
  const uint64_t epoch_;
  LogTail& tail_;
  const Leaseholders& leaseholders_;
  std::shared_ptr<CommitGate> gate_;
  uint64_t version_ = 0;            // Of the partition's entry in the map.
  std::map<uint64_t, Peer> peers_;  // By member.
  std::optional<Learner> learner_;
  uint64_t committed_ = 0;
  bool has_begun_ = false;
  bool has_silent_backup_ = false;
};

}  // namespace parashard
