#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "tests/core/cluster/stepped_cluster.h"
#include "tests/core/cluster/workload.h"

namespace parashard {

// Injects faults into a stepped cluster, while it keeps a workload going. It injects only what the
// cluster promises to survive: it destroys a replica only while that replica's set has another.
//
// All methods throw as SteppedCluster::StepUntil does.
class Nemesis {
 public:
  Nemesis(SteppedCluster& cluster, Workload& workload) : cluster_(cluster), workload_(workload) {}

  // Trains for a while, and then injects one fault. That may still be in effect afterwards.
  void InjectFault();

  // Ends all faults, and trains until the cluster has settled.
  void AwaitSettled();

  // Adds a line to the history.
  void Note(std::string_view event);
  // What it has done, and when.
  const std::vector<std::string>& history() const { return history_; }

 private:
  size_t machine_count() const { return cluster_.machines.size(); }
  const StorageSettings& storage() const { return cluster_.options().server.storage; }
  bool is_running(size_t machine) const { return cluster_.machines[machine].server != nullptr; }
  bool must_run(size_t machine) const {
    return machine == 0 && cluster_.options().embeds_coordinator;
  }
  FakeWorld::Process& process(size_t machine) { return *cluster_.machines[machine].process; }

  void Note(std::string_view fault, size_t machine);
  // A machine whose server runs. During a copy, that is often one of its two ends.
  size_t PickVictim();
  FakeWorld::Process& PickClient();

  void TrainUntil(const std::function<bool()>& condition);
  // For a random time of up to `longest`. It may stop in the midst of the servers' work.
  void Train(Seconds longest);

  // Ends all faults, and leaves enough servers that are not being drained.
  void Heal();
  // Heals, and waits until the map has caught up with all that has happened, and every set is full.
  void AwaitReplicas();

  void Join();
  void StopDrainedServers();
  void LoseReplicas();
  void Crash();
  void Isolate(size_t victim);
  void CutOffFromCoordinator(size_t victim);

  SteppedCluster& cluster_;
  Workload& workload_;
  Random& random_ = cluster_.random;
  std::vector<std::string> history_;
};

}  // namespace parashard
