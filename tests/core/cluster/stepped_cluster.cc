#include "tests/core/cluster/stepped_cluster.h"

#include <algorithm>
#include <filesystem>
#include <ranges>

#include "tests/support/matchers.h"

namespace parashard {
namespace {

Random& Ids() {
  static Random ids(0);
  return ids;
}

}  // namespace

// Takes the place of the product's, as ids decide the order of much else.
uint64_t UniqueId() { return Ids().Next() | 1; }

SteppedCluster::SteppedCluster(Faults faults, ServerOptions options, size_t machine_count)
    : random(faults.seed),
      world(faults, FakeWorld::Stepping::kManual),
      etcd(world.clock(), faults.seed),
      options_(std::move(options)) {
  Ids() = Random(Mix(faults.seed));
  // No client is taken for dead, and none gives up.
  world.timeouts.peer = Seconds(1e4);
  world.timeouts.rejoin = Seconds(10);
  for (size_t index = 0; index < machine_count; ++index) {
    machines.emplace_back(Endpoint{absl::StrCat("host", index), 1}, &world.NewProcess());
  }
  FakeWorld::Process& console = world.NewProcess();
  operator_.emplace(console.runtime, etcd.ElectionFor(console), PlacementClient::Events());
}

SteppedCluster::~SteppedCluster() {
  clients.clear();
  for (size_t machine = 0; machine < machines.size(); ++machine) Kill(machine);
}

void SteppedCluster::Start(size_t index) {
  Machine& machine = machines[index];
  if (const Member* before = MemberOn(index)) machine.past.push_back(before->incarnation);
  machine.process->files.Heal();
  machine.process->frozen = false;
  machine.process->is_machine_up = true;
  ServerOptions options = options_;
  options.storage.dir = FolderOf(index);
  options.cluster->election = etcd.ElectionFor(*machine.process);
  options.cluster->machine = machine.endpoint.host;
  options.cluster->boot = machine.boot;
  options.new_executor = [&machine] { return std::make_unique<SteppedExecutor>(machine.tasks); };
  machine.server = Must(Server::Start(machine.process->runtime, machine.endpoint, options));
}

void SteppedCluster::Kill(size_t index) {
  Machine& machine = machines[index];
  machine.process->frozen = true;
  machine.process->files.DieAfter(0);
  machine.server.reset();
  machine.process->files.Heal();
}

void SteppedCluster::Wipe(size_t machine) {
  Must(machines[machine].process->files.Remove(FolderOf(machine)));
}

void SteppedCluster::CutPower(size_t machine) {
  machines[machine].process->files.CutPower(random);
  machines[machine].process->is_machine_up = false;
  ++machines[machine].boot;
}

void SteppedCluster::Drain(size_t machine) {
  const Endpoint& endpoint = machines[machine].endpoint;
  operator_->Call(proto::DrainMemberT{.host = endpoint.host, .port = endpoint.port},
                  [](const absl::StatusOr<Message>&) {});
}

SteppedCluster::Client& SteppedCluster::AddClient() {
  FakeWorld::Process& process = world.NewProcess();
  Client& client = clients.emplace_back(process, etcd.ElectionFor(process));
  const auto ranges = std::make_shared<uint32_t>(0);
  client.router->Connect([ranges](const absl::StatusOr<ShardMap>& connected) {
    *ranges = connected.value_or(ShardMap{0}).server_count;
  });
  StepUntil([&] { return *ranges > 0; });
  const auto opened = std::make_shared<uint32_t>(0);
  for (uint32_t range = 0; range < *ranges; ++range) {
    client.sessions.emplace_back(process.runtime, range, *client.router, 1 << 30, client.failure)
        .Open(*ranges, [opened](const auto& reply) { *opened += reply.ok() ? 1 : 0; });
  }
  client.router->OnFailover([&client](uint32_t range) { client.sessions[range].Resume(); });
  StepUntil([&] { return *opened == *ranges; });
  return client;
}

void SteppedCluster::Step() {
  ready_.clear();
  for (Machine& machine : machines) {
    for (Tasks& tasks : machine.tasks) {
      if (!tasks.empty() && !machine.process->frozen) ready_.push_back(&tasks);
    }
  }
  // Now and then the clock moves although there is work, as it does for a busy server.
  if (ready_.empty() || random.Below(world.has_due_message() ? 2 : 20 * ready_.size() + 50) == 0)
    return world.Step();
  Tasks& tasks = *ready_[random.Below(ready_.size())];
  const std::function<void()> task = std::move(tasks.front());
  tasks.pop_front();
  task();
}

void SteppedCluster::StepUntil(const std::function<bool()>& condition, Seconds limit) {
  const Seconds end = now() + limit;
  while (!condition()) {
    const Seconds before = now();
    Step();
    if (now() == before) continue;
    for (const Client& client : clients) Must(client.failure.status());
    for (const Machine& machine : machines) {
      if (machine.server != nullptr && !machine.process->files.has_failed())
        Must(machine.server->failure().status());
    }
    if (now() >= end) Must(absl::DeadlineExceededError("the cluster is stuck"));
  }
}

void SteppedCluster::Elapse(Seconds time) {
  const Seconds end = now() + time;
  StepUntil([&] { return now() >= end; }, time + Seconds(1));
}

const ClusterMap& SteppedCluster::map() {
  const Buffer stored = etcd.Stored("map");
  if (stored.data() != stored_map_.data()) map_ = Must(ClusterMap::Decode(stored));
  stored_map_ = stored;
  return map_;
}

const Member* SteppedCluster::MemberOn(size_t machine) {
  return map().FindAt(machines[machine].endpoint);
}

bool SteppedCluster::is_map_current() {
  for (size_t machine = 0; machine < machines.size(); ++machine) {
    const Member* member = MemberOn(machine);
    if ((machines[machine].server != nullptr) != (member != nullptr)) return false;
    if (member != nullptr && std::ranges::count(machines[machine].past, member->incarnation) > 0)
      return false;
  }
  return std::ranges::none_of(map_.members | std::views::values, &Member::is_down) &&
         std::ranges::all_of(map_.partitions, [&](const Placement& one) {
           return map_.CountLive(one) == one.replicas.size();
         });
}

}  // namespace parashard
