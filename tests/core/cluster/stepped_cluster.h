#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <vector>

#include "communicator/client/router.h"
#include "communicator/client/session.h"
#include "server/server.h"
#include "tests/support/cluster/fake_etcd.h"
#include "tests/support/cluster/stepped_executor.h"
#include "tests/support/fakes.h"

namespace parashard {

// A cluster whose servers, coordinator and clients all run on the caller's thread, a step at a
// time. A seed decides the order of their work, and what happens to each message.
class SteppedCluster {
 public:
  struct Machine {
    Endpoint endpoint;
    FakeWorld::Process* process;
    uint64_t boot = 1;
    // The incarnations that the map has had for it before its latest start.
    std::vector<Incarnation> past;
    std::list<Tasks> tasks;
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

  // Each server gets a folder of its own, and an election, in addition to `options`.
  SteppedCluster(Faults faults, ServerOptions options, size_t machine_count);
  ~SteppedCluster();

  void Start(size_t machine);
  // As by SIGKILL.
  void Kill(size_t machine);
  // These two are for a machine whose server is down.
  void Wipe(size_t machine);
  void CutPower(size_t machine);
  // Asks the coordinator once, and does not wait.
  void Drain(size_t machine);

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

  Seconds now() const { return world.clock().Now(); }

  Random random;
  FakeWorld world;
  FakeEtcd etcd;
  std::deque<Machine> machines;
  std::deque<Client> clients;

 private:
  std::string FolderOf(size_t machine) const { return scratch_ / absl::StrCat(machine); }

  const ScratchFolder scratch_;
  const ServerOptions options_;
  Buffer stored_map_;
  ClusterMap map_;
  std::optional<PlacementClient> operator_;
  std::vector<Tasks*> ready_;
};

}  // namespace parashard
