#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "coordinator/rendezvous.h"
#include "tools/launch/layout.h"

namespace parashard {

// Keeps this launcher in step with the launchers of the job's other nodes, through a rendezvous and
// its barriers. All nodes run, fail and restart together. With one node it uses no network.
class OtherNodes {
 public:
  // `runtime` may be null if there is only one node.
  OtherNodes(const LaunchSettings& settings, const Runtime* runtime);
  ~OtherNodes();

  // Reserves this node's ports, waits for all nodes, and gives this one's processes.
  absl::StatusOr<std::vector<ProcessSpec>> Join(const Interrupt& interrupt);

  // Waits until all nodes have stopped their last run.
  absl::Status BeginRun(const Interrupt& interrupt);
  void ReportSuccess();
  void ReportFailure(const std::string& failure);

  // After a run has failed, each node says which of its processes was killed or frozen, or "" for
  // none. Gives the first such report, or "".
  absl::StatusOr<std::string> FindLoss(const std::string& own, const Interrupt& interrupt);

  // Nothing while the run goes on; OK once all have succeeded; Aborted if it has failed, and any
  // other error if a launcher is gone.
  std::optional<absl::Status> run_result() const;

  // `reason` follows this node's name in the errors of those that still need it.
  void Leave(const std::string& reason);

 private:
  absl::Status ListenIfMaster();
  CoordinatorClient::Reply Arrive(const proto::ArriveT& request, Frames value = {}) {
    return rendezvous_->client().Call(request, std::move(value));
  }
  std::string Here(const std::string& event) const;

  const LaunchSettings& settings_;
  std::optional<Runtime> runtime_;
  std::vector<ReservedPort> ports_;
  std::unique_ptr<Listener> listener_;
  std::unique_ptr<Rendezvous> rendezvous_;
  uint64_t barrier_ = 0;  // The last one that this node has used.
  CoordinatorClient::Reply run_result_;
};

}  // namespace parashard
