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

// What the first rank of a lane tells the others.
struct Invitation {
  LinkId id;
  StreamId stream;
  uint32_t has_id;  // If not, it will break the stream with the reason.
};

// Operations that run in turn over one link, on a thread of their own. The link opens with the
// first that the ranks agree on. Any failure but a disagreement ends the lane, on all its ranks.
class OperationQueue {
 public:
  struct Job {
    std::string what;
    // The host's part, which fills `invitation`. Only the lane's first job must have one.
    TaskPtr meeting;
    Buffer invitation;
    absl::StatusOr<Plan> plan;
    Future<absl::Status> outcome;
  };

  // `members` are global ranks, and `self` is a place among them.
  static std::shared_ptr<OperationQueue> Start(World& world, Device device,
                                               std::vector<uint32_t> members, int self,
                                               bool always_meets);

  void Push(Job job);

  // Fails the jobs that have not completed. When this returns, the world is no longer used.
  void Stop();

  // Ready once the link has ended too, which the other ranks can put off for ever.
  const Future<absl::Status>& end() const { return end_; }

 private:
  OperationQueue(World& world, Device device, std::vector<uint32_t> members, int self,
                 bool always_meets);

  void Run();
  absl::Status Carry(const Job& job);
  absl::Status AwaitLink();
  absl::Status Explain(Failure failure);
  absl::Status CheckStop() const;
  absl::Status Own(const absl::Status& error) const;
  void Retire(const absl::Status& reason);

  World& world_;
  const Device device_;
  const std::vector<uint32_t> members_;
  const int self_;
  const bool always_meets_;

  WorkQueue<Job> jobs_;
  std::atomic<bool> is_stopping_ = false;
  const Future<absl::Status> retirement_;  // Why it takes no more jobs.
  const Future<absl::Status> end_;

  // For its own thread.
  std::optional<PeerMonitor> lookout_;
  std::unique_ptr<Link> link_;
};

}  // namespace parashard
