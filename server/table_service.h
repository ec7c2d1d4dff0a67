#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "communicator/transport/calls/listener.h"
#include "server/inbox.h"
#include "server/partition_set.h"
#include "server/partition_threads.h"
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
// 3. StateMachine::ApplyAndLog (partition/state_machine.h) validates it, and logs the partition's
//    slice. StepGroups first holds a sync push until all trainers have sent that step.
// 4. StateMachine::SubmitStep calls CachedReply::SendWhenDurable (partition/cached_reply.h), and
//    WriteAheadLog::AfterDurable (wal/write_ahead_log.h) holds the answer until the log record is
//    written, or synced under the durability fsync. The thread that does so sends the answer.
// 5. GatheredReply (partition/gathered_reply.h) replies once all partitions have answered.
// 6. Partition::FinishRequests changes the rows, while the client prepares its next request.
class TableService final : public Service {
 public:
  // `folder` may be null.
  TableService(const Runtime& runtime, Listener& listener, ServerOptions options,
               ServerFolder* folder, Cancellation& failure);
  ~TableService() override;

  // Must succeed before the first request.
  absl::Status Recover();

  void Handle(Request request) override;
  void Tick() override;

 private:
  // A request on its way to the threads. The first of them takes it from the inbox.
  struct Posted {
    Inbox::Call call;
    proto::TableRequestT header;
    std::once_flag is_taken;
    std::shared_ptr<SharedRequest> request;
    std::shared_ptr<GatheredReply> reply;
  };

  // Which clients one round of periodic work takes for dead. All partitions must agree on that.
  struct Verdicts {
    std::mutex mutex;
    std::map<uint64_t, bool> is_dead;
  };

  void Take(Posted& posted);
  void Serve(Posted& posted, size_t thread);
  // These two run alone.
  void OpenSession(const Request& request, const proto::OpenSessionT& open);
  void Load(Posted& posted);
  // For the requests that only read files, which takes long and needs no partition.
  void CheckInBackground(const std::shared_ptr<Posted>& posted);

  // Calls `visit` with the index of each partition of `thread`, unless the server has failed.
  void ForPartitionsOf(size_t thread, absl::FunctionRef<void(size_t)> visit);
  // Finishes the requests that the thread has served, and posts its next slice of long work.
  void FinishRequests(size_t thread);
  void RunSlice(size_t thread);
  void RunPeriodicWork(size_t thread, ServerMetrics::Round& round, Verdicts& verdicts);

  const Runtime& runtime_;
  Liveness& liveness_;
  const ServerOptions options_;
  Cancellation& failure_;
  Seconds next_periodic_work_{0};  // Only for the socket's events.
  Inbox inbox_;
  ServerMetrics metrics_;
  PartitionThreads threads_;
  std::vector<char> is_slice_posted_;  // For each thread.
  PartitionSet partitions_;
  const std::unique_ptr<Executor> checker_;
};

}  // namespace parashard
