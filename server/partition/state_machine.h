#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "server/partition/checkpoints.h"
#include "server/partition/leases.h"
#include "server/partition/sessions.h"
#include "server/partition/step_groups.h"
#include "server/rows/row_processor.h"
#include "server/rows/table_set.h"
#include "server/wal/write_ahead_log.h"

namespace parashard {

// A deterministic state machine with all of a server's state: tables, sessions, step groups and
// leases. Every transition is also appended to the write-ahead log, and recovery replays the log
// records through the same code.
//
// A change is applied while its record is written, so a server that cannot write its log is ahead
// of it, and must stop. TableService describes a request's whole path.
//
// Not thread-safe: call from the dispatcher thread.
class StateMachine {
 public:
  StateMachine(const ServerOptions& options, FileSystem& files, SpillOpener& spill,
               Cancellation& failure);

  // Gives the id of the client's session.
  absl::StatusOr<uint64_t> OpenSession(uint64_t client, const proto::OpenSessionT& placement);
  void CloseSession(uint64_t client);
  void GiveUpLease(uint64_t pass_id);

  // The clients that others depend on: active trainers, and the holders of leases.
  std::vector<uint64_t> WatchedClients() const;
  // Fails the groups and ends the leases of dead clients. `reason` says how they were lost.
  void DropSilent(const std::function<bool(uint64_t client)>& is_dead, const std::string& reason);

  // These apply or refuse a client's next change, log it, and give its reply a result, now or
  // later.
  void ApplyAndLog(uint64_t client, Change change);
  void RefuseAndLog(uint64_t client, Change change, const absl::Status& refusal);

  // Drops the tables, the groups, the leases, and all sessions but that of `client`. This is not
  // logged, so a snapshot must follow before the next log record.
  void Clear(uint64_t client);

  // For recovery, while the log has no file. The tables must have been restored.
  absl::Status RestoreClients(const proto::SnapshotT& snapshot);
  absl::Status Replay(LogRecord record);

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

  void LogChange(uint64_t client, Change change, const absl::Status& refusal);
  absl::Status ReplayChange(proto::ClientChangeT& logged, Frames arrays);

  // Gives the change's reply a result, now or later. An error means that nothing has changed.
  absl::Status Apply(uint64_t client, const Change& change);
  absl::Status Push(uint64_t client, const Change& change);
  absl::Status WriteBack(const Change& change);
  absl::Status CheckNotLeased(std::span<const RowPart> parts) const;
  // Tells the leases which tables `parts` are about to change.
  void NoteChanges(std::span<const RowPart> parts);
  void SubmitStep(std::vector<PendingPush> step);
  // For the changes that are done once this returns.
  absl::StatusOr<Message> ApplyAtOnce(uint64_t client, const proto::TableOperationUnion& operation);
  absl::Status CreateTable(const proto::CreateTableT& create);
  absl::Status TuneTable(const proto::TuneTableT& tune);
  absl::Status DeleteRows(const proto::DeleteRowsT& deletion, const Frames& arrays);
  absl::Status ResetTable(const proto::ResetTableT& reset);
  absl::Status SetSeed(const proto::SetSeedT& seed);
  // Finds a sparse table that no pass has leased, and waits until no other work on rows runs.
  absl::StatusOr<Table*> FindExclusive(const std::string& name);
  absl::StatusOr<Message> Shrink(const proto::ShrinkT& shrink);
  absl::Status Lease(uint64_t client, const proto::LeaseT& lease);

  const ServerOptions& options_;
  Cancellation& failure_;
  bool is_replaying_ = false;
  WriteAheadLog wal_;
  TableSet tables_;
  Sessions sessions_{wal_};
  StepGroups groups_;
  Leases leases_;
  RowProcessor rows_;
  Checkpoints checkpoints_;
};

}  // namespace parashard
