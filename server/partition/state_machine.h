#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "server/engine/row_engine.h"
#include "server/engine/table_set.h"
#include "server/partition/checkpoints.h"
#include "server/partition/leases.h"
#include "server/partition/sessions.h"
#include "server/partition/step_groups.h"
#include "server/wal/write_ahead_log.h"

namespace parashard {

// A server's state, and the one way to change it: by events, each of which is applied and
// written to the journal. Replaying them brings back the same state. Not thread-safe.
class StateMachine {
 public:
  StateMachine(const ServerOptions& options, FileSystem& files, SpillOpener& spill,
               Cancellation& failure);

  // Gives the id of the client's session.
  absl::StatusOr<uint64_t> OpenSession(uint64_t client, const proto::OpenSessionT& place);
  void CloseSession(uint64_t client);
  void GiveUpLease(uint64_t pass_id);

  // The clients that others depend on: active trainers, and the holders of leases.
  std::vector<uint64_t> WatchedClients() const;
  // Fails the groups and ends the leases whose trainers are gone. `complaint` says how.
  void DropSilent(const std::function<bool(uint64_t client)>& is_gone,
                  const std::string& complaint);

  // Applies or refuses the next change of a client, and sets its outcome, now or later.
  void Take(uint64_t client, Change change);
  void Refuse(uint64_t client, Change change, const absl::Status& refusal);

  // Drops the tables, the groups, the leases, and all sessions but that of `client`. This is no
  // event: a snapshot must follow before the next one.
  void Clear(uint64_t client);

  // For recovery, while the journal has no file. The tables must have been restored.
  absl::Status RestoreClients(const proto::SnapshotT& snapshot);
  absl::Status Replay(LogRecord record);

  // Fails if the last load did, or a write-back was cut short. Either leaves nothing to work on.
  absl::Status CheckWhole() const;

  // Adds the rows of `parts` to a counter of their tables, unless this is a replay.
  void Count(std::span<const RowPart> parts, uint64_t Traffic::* counter);

  TableSet& tables() { return tables_; }
  WriteAheadLog& journal() { return journal_; }
  Sessions& sessions() { return sessions_; }
  StepGroups& groups() { return groups_; }
  const Leases& leases() const { return leases_; }
  RowEngine& engine() { return engine_; }
  Checkpoints& checkpoints() { return checkpoints_; }

 private:
  // For all events but changes.
  template <typename Event>
  void Record(Event event);
  absl::Status ApplyEvent(const proto::EventUnion& event);

  void LogChange(uint64_t client, Change change, const absl::Status& refusal);
  absl::Status ReplayChange(proto::ChangeTakenT& taken, Frames arrays);

  // Sets the change's outcome, now or later, unless it fails; and then nothing has changed.
  absl::Status Apply(uint64_t client, const Change& change);
  absl::Status Push(uint64_t client, const Change& change);
  absl::Status WriteBack(const Change& change);
  absl::Status CheckNotLeased(std::span<const RowPart> parts) const;
  // Tells the leases which tables `parts` are about to change.
  void NoteChanges(std::span<const RowPart> parts);
  void SubmitStep(std::vector<Contribution> step);
  // For the changes that are done once this returns.
  absl::StatusOr<Message> ApplyAtOnce(uint64_t client, const proto::TableOperationUnion& operation);
  absl::Status CreateTable(const proto::CreateTableT& create);
  absl::Status TuneTable(const proto::TuneTableT& tune);
  absl::Status DeleteRows(const proto::DeleteRowsT& deletion, const Frames& arrays);
  absl::Status ResetTable(const proto::ResetTableT& reset);
  absl::Status SetSeed(const proto::SetSeedT& seed);
  // Finds a table that no pass has leased, for a change that needs all rows to itself.
  absl::StatusOr<Table*> TakeAlone(const std::string& name);
  absl::StatusOr<Message> Shrink(const proto::ShrinkT& shrink);
  absl::Status Lease(uint64_t client, const proto::LeaseT& lease);

  const ServerOptions& options_;
  Cancellation& failure_;
  bool is_replaying_ = false;
  WriteAheadLog journal_;
  TableSet tables_;
  Sessions sessions_{journal_};
  StepGroups groups_;
  Leases leases_;
  RowEngine engine_;
  Checkpoints checkpoints_;
};

}  // namespace parashard
