#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "coordinator/rendezvous.h"
#include "tools/launch/layout.h"

namespace parashard {

// One launcher's dealings with those of the job's other nodes. All of them run, fail and restart
// together. With one node, there is no one to tell or to wait for.
class OtherNodes {
 public:
  // `runtime` may be null if there is only one node.
  OtherNodes(const LaunchSettings& settings, const Runtime* runtime);
  ~OtherNodes();

  // Reserves this node's ports, waits for all nodes, and gives this one's processes.
  absl::StatusOr<std::vector<Place>> Meet(const Interrupt& interrupt);

  // Once all have stopped their last run.
  absl::Status BeginRun(const Interrupt& interrupt);
  void ReportSuccess();
  void ReportFailure(const std::string& failure);

  // After a run has failed, all say which of their processes was killed or frozen, or "" for none.
  // Gives the first of these, or "".
  absl::StatusOr<std::string> FindLoss(const std::string& own, const Interrupt& interrupt);

  // Nothing while the run goes on; OK once all have succeeded; Aborted if it has failed, and any
  // other error if a launcher is gone.
  std::optional<absl::Status> verdict() const;

  // `reason` follows this node's name in the errors of those that still need it.
  void Leave(const std::string& reason);

 private:
  absl::Status ListenIfMaster();
  std::string Here(const std::string& event) const;

  const LaunchSettings& settings_;
  std::optional<Runtime> runtime_;
  std::vector<ReservedPort> ports_;
  std::unique_ptr<Listener> listener_;
  std::unique_ptr<Rendezvous> rendezvous_;
  uint32_t rank_ = 0;
  uint64_t round_ = 0;
  Rendezvous::Reply verdict_;
};

}  // namespace parashard
