#pragma once

#include <memory>

#include "communicator/transport/calls/listener.h"
#include "server/inbox.h"
#include "server/partition/state_machine.h"
#include "server/storage.h"

namespace parashard {

// Serves the table requests of proto/table_service.fbs. One dispatcher thread validates each
// request and puts it in the server's total order, and the worker threads do its work on rows. Once
// `failure` is cancelled, nothing more is answered.
//
// A push takes this path from request to acknowledgement:
// 1. Handle, on the network thread, queues it for the dispatcher thread.
// 2. ReceiveChange gives it to its session's DuplicateWindow (partition/sessions.h), which drops
//    duplicates, restores the client's order and makes its CachedReply.
// 3. StateMachine::ApplyAndLog (partition/state_machine.h) validates and submits it, and appends it
//    to the log. StepGroups first holds a sync push until all trainers have sent that step.
// 4. RowProcessor::Push (rows/row_processor.h) queues it for the worker threads. It calls back at
// once
//    if they were idle, and otherwise when they have applied it.
// 5. That callback calls CachedReply::SendWhenDurable (partition/cached_reply.h), and
//    WriteAheadLog::AfterDurable (wal/write_ahead_log.h) holds the reply until the log record is
//    written, or synced under the durability fsync.
class TableService final : public Service {
 public:
  // `folder` may be null.
  TableService(const Runtime& runtime, Liveness& liveness, ServerOptions options,
               ServerFolder* folder, Cancellation& failure);

  // Must succeed before the first request.
  absl::Status Recover();

  void Handle(Request request) override;
  void Tick() override;

 private:
  // Makes the version's folder the tables' owner.
  absl::Status LoadAtStart(const Preload& preload);
  void Serve(Request request);
  void RunPeriodicWork();
  void MeasureFolder();
  // Answers the request, now or later, unless it fails.
  absl::Status Dispatch(Request& request);
  absl::Status OpenSession(const Request& request, const proto::OpenSessionT& open);
  absl::Status Pull(const Request& request, const proto::PullT& pull);
  absl::Status ListKeys(const Request& request, const proto::ListKeysT& list);
  absl::Status Fetch(const Request& request, const proto::FetchT& fetch);
  // Applies every change of the session that is next in sequence once this one has arrived.
  absl::Status ReceiveChange(Request& request, proto::TableRequestT header,
                             DuplicateWindow& changes);

  const Runtime& runtime_;
  Liveness& liveness_;
  const ServerOptions options_;
  const ServerFolder* const folder_;
  Cancellation& failure_;
  Seconds next_periodic_work_{0};  // Only for the network thread.
  std::atomic<bool> is_periodic_work_posted_{false};
  std::optional<ServerFolder::Usage> usage_;
  Seconds next_measurement_{0};
  SpillOpener spill_;
  StateMachine state_;
  Storage storage_;
  Inbox inbox_;
  const std::unique_ptr<Executor> dispatcher_;
};

}  // namespace parashard
