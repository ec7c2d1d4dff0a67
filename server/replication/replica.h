#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>

#include "server/replication/log_tail.h"
#include "server/replication/primary.h"

namespace parashard {

// A server's replica of one partition, as a backup, a learner or the primary. The protocol is
// primary and backups as in PacificA: see docs/internals/replication.md.
//
// Not thread-safe: call from the partition's thread.
class Replica final : public LogObserver {
 public:
  // The server must hold the partition. For the time of one lease, the replica honours one that it
  // may have granted to `leaseholder` before, where 0 stands for any member.
  Replica(const ReplicationContext& context, uint32_t id, std::optional<uint64_t> leaseholder);

  // Takes over or steps down, as the partition's entry in `map` says.
  void Configure(const ClusterMap& map);

  // For a backup or a learner. Applies those of the records that are new, and renews the sender's
  // lease. Fills in `result`, which must not be sent before the log is durable, and adds its frames
  // to `surplus`. After an error the replica is unusable.
  absl::Status Receive(uint64_t sender, const proto::AppendEntryT& entry,
                       std::span<const LogRecord> records, proto::AppendResultT& result,
                       Frames& surplus);

  // Applies those of `records`, which begin at `position`, that follow the log's end. After an
  // error the replica is unusable.
  absl::Status Apply(uint64_t position, std::span<const LogRecord> records);

  // Call when a load has made a new partition object, with the load's record if it has one.
  void Reattach(const proto::TablesReplacedT* load);

  void OnReserve() override;
  void OnAppend(const LogRecord& record) override;

  // Null unless it is the primary.
  Primary* primary() { return primary_.get(); }
  Partition& partition() const { return *context_.partitions.Find(id_); }
  uint64_t epoch() const { return epoch_; }
  uint64_t end() const { return tail_.end(); }

 private:
  void StepDown();

  const ReplicationContext& context_;
  const uint32_t id_;
  uint64_t epoch_ = 0;  // The latest that it has heard of.
  LogTail tail_;
  Leaseholders leaseholders_;
  std::unique_ptr<Primary> primary_;
};

}  // namespace parashard
