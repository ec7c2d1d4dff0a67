#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "server/partition/checkpoints.h"
#include "server/partition/leases.h"
#include "server/partition/sessions.h"
#include "server/partition/shrink.h"
#include "server/partition/step_groups.h"
#include "server/rows/row_processor.h"
#include "server/rows/table_set.h"
#include "server/wal/write_ahead_log.h"

namespace parashard {

// A deterministic state machine with all of a partition's state: tables, sessions, step groups and
// leases. Every transition is also appended to the write-ahead log, and recovery and backups replay
// the log records through the same code.
//
// A change takes effect before its record is written, so a server that cannot write a log is ahead
// of it, and must stop. TableService describes a request's whole path.
//
// Not thread-safe: call from the partition's thread.
class StateMachine {
 public:
  StateMachine(const PartitionContext& context, PartitionShards shards);

  // Replaces any session that the client has.
  void OpenSession(uint64_t client, uint64_t session);
  void CloseSession(uint64_t client);
  void GiveUpLease(uint64_t pass_id);

  // The clients that others depend on: active trainers, and the holders of leases.
  std::vector<uint64_t> WatchedClients() const;
  // Fails the groups and ends the leases of dead clients. `reason` says how they were lost.
  void DropSilent(const std::function<bool(uint64_t client)>& is_dead, const std::string& reason);

  // Applies or refuses a client's next change, logs it, and gives its reply a result, now or later.
  void ApplyAndLog(const Change& change);

  // A shrink goes on by these calls, each of which is a log record.
  bool is_shrinking() const { return shrink_.has_value(); }
  // Whether a change must not be applied yet, as it would see a table half shrunk or change how the
  // rest is shrunk.
  bool MustWaitForShrink(const Change& change) const;
  void ShrinkNextShard();
  void FinishShrink();

  // Answers the requests that wait for steps or for a shrink, as the partition is to be replaced.
  void AbandonRequests(const absl::Status& reason);

  // All state except the tables' entries.
  proto::SnapshotT Encode() const;
  // For recovery, while the log has no file. The tables must have been restored.
  absl::Status RestoreClients(const proto::SnapshotT& snapshot);
  absl::Status Replay(LogRecord record);
  // For a backup: replays a record, whose first frame holds `header`, and logs it. After an error
  // the state is unusable.
  absl::Status ApplyFromPrimary(proto::LogRecordHeaderT header, LogRecord record);
  // Format 1 records the server's place among the servers here, and not in the folder's metadata.
  const std::optional<proto::OpenSessionT>& format_1_placement() const { return placement_; }

  // Fails if the last load failed, or a write-back was interrupted.
  absl::Status CheckUsable() const;

  // Adds the rows of `parts` to a counter of their tables, unless this is a replay.
  void CountTraffic(std::span<const RowPart> parts, uint64_t Traffic::* counter);

  TableSet& tables() { return tables_; }
  WriteAheadLog& wal() { return wal_; }
  Sessions& sessions() { return sessions_; }
  StepGroups& groups() { return groups_; }
  const Leases& leases() const { return leases_; }
  RowProcessor& rows() { return rows_; }
  Checkpoints& checkpoints() { return checkpoints_; }

 private:
  // For every kind of log record except a client's change.
  template <typename Content>
  void ApplyAndLogRecord(Content content);
  absl::Status ApplyRecord(const proto::RecordContentUnion& content);

  absl::Status Replay(proto::LogRecordHeaderT& header, LogRecord record);
  absl::Status ReplayChange(proto::ClientChangeT& logged, Frames arrays);
  // For a change that was taken but not finished when a snapshot began.
  Change RestoreChange(uint64_t client, proto::TableRequestT request, Frames arrays);

  // Gives the change's reply a result, now or later, and returns the rows that it brought. An error
  // means that nothing has changed.
  absl::StatusOr<std::vector<RowPart>> Apply(const Change& change);
  absl::Status ApplyRows(const Change& change, const std::vector<RowPart>& parts);
  absl::Status WriteBack(const proto::WriteBackT& write, const RowPart& part);
  absl::Status CheckNotLeased(std::span<const RowPart> parts) const;
  // Tells the leases which tables `parts` are about to change.
  void NoteChanges(std::span<const RowPart> parts);
  void SubmitStep(std::vector<PendingPush> step);
  // For the changes that bring no rows, and are done once this returns.
  absl::Status ApplyAtOnce(const SharedRequest& request);
  absl::Status CreateTable(const proto::CreateTableT& create);
  absl::Status TuneTable(const proto::TuneTableT& tune);
  // Returns the number of rows deleted.
  absl::StatusOr<uint64_t> DeleteRows(const proto::DeleteRowsT& deletion, const Frames& arrays);
  absl::Status DropTable(const std::string& name);
  absl::Status ResetTable(const proto::ResetTableT& reset);
  absl::Status SetSeed(const proto::SetSeedT& seed);
  // Finds a sparse table that no pass has leased, and waits until no snapshot of it is being
  // written.
  absl::StatusOr<Table*> FindExclusive(const std::string& name);
  absl::Status BeginShrink(const Change& change);
  absl::Status Lease(uint64_t client, const proto::LeaseT& lease);

  const ServerOptions& options_;
  Cancellation& failure_;
  bool is_replaying_ = false;
  WriteAheadLog wal_;
  TableSet tables_;
  Sessions sessions_{wal_};
  StepGroups groups_;
  Leases leases_;
  std::optional<SlicedShrink> shrink_;
  std::optional<proto::OpenSessionT> placement_;
  RowProcessor rows_;
  Checkpoints checkpoints_;
};

}  // namespace parashard
