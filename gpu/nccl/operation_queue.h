#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/concurrency/future.h"
#include "common/concurrency/work_queue.h"
#include "communicator/collective/world.h"
#include "gpu/nccl/plan.h"

namespace parashard {

// What the first rank of a queue broadcasts, so that the others can open its link.
struct ConnectInfo {
  LinkId id;
  StreamId stream;
  uint32_t has_id;  // If 0, that rank breaks the stream with the reason.
};

// Runs one stream's operations in order over one link, on a thread of its own. The link opens with
// the first operation that the ranks agree on. Any failure other than a disagreement closes the
// queue, on all its ranks.
class OperationQueue {
 public:
  struct PendingOperation {
    std::string what;
    // The ranks' agreement on the host, which fills `connect_info`. Only the first operation must
    // have one.
    TaskPtr agreement;
    Buffer connect_info;
    absl::StatusOr<Plan> plan;
    Future<absl::Status> result;
  };

  // `members` are global ranks, and `self` is a place among them.
  static std::shared_ptr<OperationQueue> Start(World& world, Device device,
                                               std::vector<uint32_t> members, int self,
                                               bool checks_each);

  void Push(PendingOperation pending);

  // Fails the operations that have not completed. When this returns, the world is no longer used.
  void Stop();

  // Ready once the link has ended too, which the other ranks can put off for ever.
  const Future<absl::Status>& end() const { return end_; }

 private:
  OperationQueue(World& world, Device device, std::vector<uint32_t> members, int self,
                 bool checks_each);

  void Run();
  absl::Status Execute(const PendingOperation& pending);
  absl::Status AwaitLink();
  absl::Status Diagnose(Failure failure);
  absl::Status CheckStop() const;
  absl::Status WithRank(const absl::Status& error) const;
  void CloseQueue(const absl::Status& reason);

  World& world_;
  const Device device_;
  const std::vector<uint32_t> members_;
  const int self_;
  const bool checks_each_;

  WorkQueue<PendingOperation> pending_;
  std::atomic<bool> is_stopping_ = false;
  const Future<absl::Status> closed_;  // Why it takes no more operations.
  const Future<absl::Status> end_;

  // Used only by the queue's thread.
  std::optional<PeerMonitor> monitor_;
  std::unique_ptr<Link> link_;
};

}  // namespace parashard
