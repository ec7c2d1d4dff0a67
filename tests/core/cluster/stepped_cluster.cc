#include "tests/core/cluster/stepped_cluster.h"

#include <algorithm>
#include <ranges>

#include "coordinator/election/fixed_leader.h"
#include "coordinator/placement/balance.h"
#include "server/coordinator_host.h"
#include "tests/core/cluster/determinism.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

constexpr char kMapKey[] = "map";

}  // namespace

// Remembers the map that has last gone to or come from a store.
class SteppedCluster::RecordingStore final : public CoordinatorStore {
 public:
  explicit RecordingStore(std::shared_ptr<CoordinatorStore> store) : store_(std::move(store)) {}

  absl::StatusOr<Buffer> Read(const std::string& key) override {
    PS_ASSIGN_OR_RETURN(Buffer value, store_->Read(key));
    if (key == kMapKey) map_ = value;
    return value;
  }
  absl::Status Write(const std::string& key, const Buffer& value) override {
    PS_RETURN_IF_ERROR(store_->Write(key, value));
    if (key == kMapKey) map_ = value;
    return absl::OkStatus();
  }

  const Buffer& map() const { return map_; }

 private:
  const std::shared_ptr<CoordinatorStore> store_;
  Buffer map_;
};

SteppedCluster::SteppedCluster(Options options)
    : random(options.faults.seed),
      world(options.faults, FakeWorld::Stepping::kManual),
      etcd(world.clock(), options.faults.seed),
      options_(std::move(options)) {
  SeedUniqueIds(options_.faults.seed);
  // No client is taken for dead, and none gives up.
  world.timeouts.peer = Seconds(1e4);
  world.timeouts.rejoin = Seconds(10);
  for (size_t index = 0; index < options_.machine_count; ++index) {
    machines.emplace_back(Endpoint{absl::StrCat("host", index), 1}, &world.NewProcess());
  }
  if (options_.embeds_coordinator) {
    // The file is beside the server's folder, which may thus be wiped.
    embedded_store_ = std::make_shared<RecordingStore>(
        NewFileStore(machines[0].process->files, scratch_ / "coordinator-"));
  }
  FakeWorld::Process& console = world.NewProcess();
  operator_.emplace(console.runtime, ElectionFor(console), PlacementClient::Events());
}

SteppedCluster::~SteppedCluster() {
  clients.clear();
  for (size_t machine = 0; machine < machines.size(); ++machine) Kill(machine);
}

std::shared_ptr<Election> SteppedCluster::ElectionFor(const FakeWorld::Process& process) {
  if (embedded_store_ == nullptr) return etcd.ElectionFor(process);
  return FixedLeader(machines[0].endpoint,
                     &process == machines[0].process ? embedded_store_ : nullptr);
}

void SteppedCluster::Start(size_t index) {
  Machine& machine = machines[index];
  if (const Member* before = MemberOn(index)) machine.past.push_back(before->incarnation);
  machine.process->files.Heal();
  machine.process->frozen = false;
  machine.process->is_machine_up = true;
  ServerOptions options = options_.server;
  options.storage.dir = FolderOf(index);
  options.cluster->election = ElectionFor(*machine.process);
  options.cluster->machine = machine.endpoint.host;
  options.cluster->boot = machine.boot;
  options.new_executor = [this, &machine] { return scheduler_.NewExecutor(*machine.process); };
  machine.server = Must(Server::Start(machine.process->runtime, machine.endpoint, options));
}

void SteppedCluster::Kill(size_t index) {
  Machine& machine = machines[index];
  machine.process->frozen = true;
  machine.process->keeps_messages = false;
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

void SteppedCluster::CreateWithOneRange() {
  StepUntil([&] { return is_map_current(); });
  ClusterMap next = map();
  ++next.version;
  CreatePartitions(next, {next.members.begin()->first}, /*has_tables=*/false);
  ReplaceMap(next);
}

void SteppedCluster::RotateTargets() {
  ClusterMap next = map();
  ++next.version;
  for (Placement& one : next.partitions) {
    if (!one.target.empty()) std::ranges::rotate(one.target, one.target.begin() + 1);
  }
  ReplaceMap(next);
}

void SteppedCluster::ReplaceMap(const ClusterMap& next) {
  if (embedded_store_ == nullptr) return etcd.Overwrite(kMapKey, next.Encode());
  Kill(0);
  Must(embedded_store_->Write(kMapKey, next.Encode()));
  Start(0);
}

SteppedCluster::Client& SteppedCluster::AddClient() {
  FakeWorld::Process& process = world.NewProcess();
  Client& client = clients.emplace_back(process, ElectionFor(process));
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
  const size_t ready = scheduler_.CountReady();
  const bool is_worlds_turn = world.has_due_message()
                                  ? random.Below(2) == 0
                                  : options_.lets_work_lag && random.Below(20 * ready + 50) == 0;
  if (ready == 0 || is_worlds_turn) return world.Step();
  scheduler_.Run(random.Below(ready));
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
  const Buffer stored = embedded_store_ != nullptr ? embedded_store_->map() : etcd.Stored(kMapKey);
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
  // A new leader may list both the old and the new server of one address, until the old times out.
  const auto is_found = [&](const Member& member) {
    return !member.is_down && map_.FindAt(member.endpoint) == &member;
  };
  return std::ranges::all_of(map_.members | std::views::values, is_found) &&
         std::ranges::all_of(map_.partitions, [&](const Placement& one) {
           return map_.CountLive(one) == one.replicas.size();
         });
}

bool SteppedCluster::is_settled() {
  return map().is_created() && map_.CountMoving() == 0 && map_.CountUnderReplicated() == 0 &&
         is_map_current();
}

size_t SteppedCluster::leader() {
  const Endpoint endpoint = etcd.leader().value_or(machines[0].endpoint);
  return std::ranges::find(machines, endpoint, &Machine::endpoint) - machines.begin();
}

size_t SteppedCluster::MachineOf(const Incarnation& replica) {
  const Endpoint& endpoint = map().members.at(replica.member).endpoint;
  return std::ranges::find(machines, endpoint, &Machine::endpoint) - machines.begin();
}

}  // namespace parashard
