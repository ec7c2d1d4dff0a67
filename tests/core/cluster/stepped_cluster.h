#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "communicator/client/router.h"
#include "communicator/client/session.h"
#include "server/server.h"
#include "tests/core/cluster/scheduler.h"
#include "tests/support/cluster/fake_etcd.h"
#include "tests/support/fakes.h"

namespace parashard {

// A cluster whose servers, coordinator and clients all run on the caller's thread, a step at a
// time. A seed decides the order of their work, and what happens to each message.
class SteppedCluster {
 public:
  struct Options {
    Faults faults;
    // Each server gets a folder of its own, and an election, in addition.
    ServerOptions server;
    size_t machine_count = 0;
    // Machine 0 always runs the coordinator, and keeps the map in a file. Otherwise etcd does.
    bool embeds_coordinator = false;
    // Now and then the clock moves although there is work, as it does for a busy server.
    bool lets_work_lag = true;
  };

  struct Machine {
    Endpoint endpoint;
    FakeWorld::Process* process;
    uint64_t boot = 1;
    // The incarnations that the map has had for it before its latest start.
    std::vector<Incarnation> past;
    std::unique_ptr<Server> server;  // Null while it is down.
  };

  // The part of a TableClient that does not block.
  struct Client {
    Client(FakeWorld::Process& process, std::shared_ptr<Election> election)
        : process(process), router(std::in_place, process.runtime, std::move(election), failure) {}
    ~Client() { router.reset(); }

    FakeWorld::Process& process;
    Cancellation failure;
    std::deque<Session> sessions;  // By range.
    std::optional<Router> router;
  };

  explicit SteppedCluster(Options options);
  ~SteppedCluster();

  void Start(size_t index);
  // As by SIGKILL.
  void Kill(size_t index);
  // These two are for a machine whose server is down.
  void Wipe(size_t machine);
  void CutPower(size_t machine);
  // Asks the coordinator once, and does not wait.
  void Drain(size_t machine);

  // These two edit the stored map. An embedded coordinator's server is restarted for that.
  // Creates the cluster with eight partitions in all, and not eight for each server. The servers
  // must be fewer than their `first_servers`.
  void CreateWithOneRange();
  // Has each primary hand over to the next member of its target.
  void RotateTargets();

  // Steps until it has opened its sessions.
  Client& AddClient();

  // Runs a task, delivers a message or moves the clock.
  void Step();
  // Throws if that takes longer than `limit` of the world's time, or a client or a server fails.
  void StepUntil(const std::function<bool()>& condition, Seconds limit = Seconds(300));
  void Elapse(Seconds time);

  // As the coordinator has stored it.
  const ClusterMap& map();
  // Whether the map has just the servers that run, in their present runs.
  bool is_map_current();
  // The member that the machine's server is in the map, or null.
  const Member* MemberOn(size_t machine);
  // Whether the map is current, every set is full, and no partition is on its way.
  bool is_settled();
  // The machine that was last known to run the coordinator.
  size_t leader();
  size_t MachineOf(const Incarnation& replica);

  const Options& options() const { return options_; }
  Seconds now() const { return world.clock().Now(); }

  Random random;
  FakeWorld world;
  FakeEtcd etcd;
  std::deque<Machine> machines;
  std::deque<Client> clients;

 private:
  class RecordingStore;

  std::string FolderOf(size_t machine) const { return scratch_ / absl::StrCat(machine); }

  std::shared_ptr<Election> ElectionFor(const FakeWorld::Process& process);
  void ReplaceMap(const ClusterMap& next);

  const ScratchFolder scratch_;
  const Options options_;
  Scheduler scheduler_;
  std::shared_ptr<RecordingStore> embedded_store_;  // Null with etcd.
  Buffer stored_map_;
  ClusterMap map_;
  std::optional<PlacementClient> operator_;
};

}  // namespace parashard
