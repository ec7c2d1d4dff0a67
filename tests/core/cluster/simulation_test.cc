// Deterministic simulation of a cluster. A seed decides its settings, the order of all work, the
// fate of each message, and a series of kills, wipes, power cuts, pauses, one-way cuts, joins and
// drains.
//
// PARASHARD_SIMULATION_SEED gives the first seed, and PARASHARD_SIMULATION_SEEDS their number.
// Without that, it takes fresh seeds for a minute.

#include <algorithm>
#include <iostream>
#include <ranges>

#include "absl/strings/str_join.h"
#include "tests/core/cluster/workload.h"
#include "tests/support/cluster/seeds.h"

namespace parashard {
namespace {

constexpr size_t kMachines = 5;
constexpr uint64_t kKeys = 400;

ServerOptions OptionsFor(uint64_t seed) {
  constexpr Durability kDurabilities[] = {Durability::kNone, Durability::kLog, Durability::kFsync};
  Random random(Mix(seed));
  ServerOptions options{.worker_threads = static_cast<int>(1 + random.Below(3)),
                        .storage = {.durability = kDurabilities[random.Below(3)],
                                    .replicas = random.Below(3) == 0 ? 3U : 2U},
                        .snapshot_after_bytes = 256 << 10,
                        .snapshot_after_sizes = 0,
                        .background_record_bytes = 1 << 10};
  options.cluster = {.first_servers = options.storage.replicas};
  // Opening RocksDB takes longer than all the rest, so few runs spill.
  if (random.Below(40) == 0) options.storage.memory = 6 << 20;
  return options;
}

class Simulation {
 public:
  explicit Simulation(uint64_t seed)
      : options_(OptionsFor(seed)),
        cluster_(
            {.drop = 0.01 * (seed % 3), .repeat = 0.05, .delay = 0.02 * (seed % 5), .seed = seed},
            options_, kMachines) {}

  // Gives a digest of what the tables hold in the end.
  uint64_t Run() {
    for (size_t machine = 0; machine < replicas(); ++machine) cluster_.Start(machine);
    workload_.emplace(cluster_, kKeys, options_.storage.memory > 0 ? 2000 : 4);
    cluster_.Start(replicas());
    for (int fault = 0; fault < 6; ++fault) {
      Train(Seconds(random_.Uniform() * 2));
      InjectFault();
    }
    Heal();
    workload_->Finish();
    AwaitSettled();

    // What the backups hold shows when they take over.
    const uint64_t digest = workload_->Digest();
    const size_t victim = AnyRunning();
    Note("kill, to compare the replicas", victim);
    cluster_.Kill(victim);
    if (workload_->Digest() != digest) Must(absl::InternalError("the replicas differ"));
    return digest;
  }

  // For the message of a failure.
  std::string History() {
    std::string text = absl::StrCat(
        kDurabilityNames[static_cast<size_t>(*options_.storage.durability)], ", ", replicas(),
        " replicas\n", absl::StrJoin(faults_, "\n"), "\nThe log:\n",
        absl::StrJoin(cluster_.world.log(), "\n"), "\nThe map at ", cluster_.now().count(), ":\n");
    const ClusterMap& map = cluster_.map();
    const auto host = [&](std::string* out, const Incarnation& one) {
      const Member& member = map.members.at(one.member);
      absl::StrAppend(out, member.endpoint.host, member.is_down ? " (down)" : "",
                      member.incarnation == one ? "" : " (restarted)");
    };
    for (const Placement& one : map.partitions) {
      absl::StrAppend(&text, "epoch ", one.epoch, ": ", absl::StrJoin(one.replicas, ", ", host),
                      one.learner_since != 0 ? ", and a learner\n" : "\n");
    }
    return text;
  }

 private:
  size_t replicas() const { return options_.storage.replicas; }
  bool has_log() const { return options_.storage.has_log(); }
  bool is_running(size_t machine) const { return cluster_.machines[machine].server != nullptr; }
  FakeWorld::Process& process(size_t machine) { return *cluster_.machines[machine].process; }

  void Note(std::string_view fault, size_t machine) {
    faults_.push_back(absl::StrCat(cluster_.now().count(), ": ", fault, ", host", machine));
  }

  size_t AnyRunning() {
    while (true) {
      if (const size_t machine = random_.Below(kMachines); is_running(machine)) return machine;
    }
  }

  void TrainUntil(const std::function<bool()>& condition) {
    Seconds last = cluster_.now();
    cluster_.StepUntil([&] {
      // Requests come both between ticks and in the midst of the servers' work.
      if (std::exchange(last, cluster_.now()) != cluster_.now() || random_.Below(400) == 0) {
        const uint64_t kind = random_.Below(300);
        if (kind < 100) workload_->Push(random_.Below(Workload::kClients));
        if (kind >= 100 && kind < 200) workload_->Pull(random_.Below(Workload::kClients));
        if (kind == 200) workload_->Shrink();
      }
      return condition();
    });
  }

  void Train(Seconds time) {
    const Seconds end = cluster_.now() + time;
    TrainUntil([&] { return cluster_.now() >= end; });
  }

  // Ends all faults, and leaves enough servers that are not being drained.
  void Heal() {
    cluster_.world.Heal();
    cluster_.etcd.Heal();
    size_t usable = 0;
    for (size_t machine = 0; machine < kMachines; ++machine) {
      const Member* member = cluster_.MemberOn(machine);
      if (is_running(machine)) process(machine).frozen = false;
      if (!is_running(machine) && member != nullptr && has_log()) cluster_.Start(machine);
      if (is_running(machine) && (member == nullptr || !member->is_draining)) ++usable;
    }
    for (size_t machine = 0; machine < kMachines && usable < replicas(); ++machine) {
      if (is_running(machine)) continue;
      cluster_.Start(machine);
      ++usable;
    }
  }

  // Waits until the map has caught up with all that has happened, and every set is full.
  void AwaitReplicas() {
    Heal();
    Train(Seconds(2));
    TrainUntil([&] {
      if (cluster_.now() > next_heal_) {
        next_heal_ = cluster_.now() + Seconds(5);
        Heal();
      }
      return cluster_.is_map_current() && cluster_.map().CountUnderReplicated() == 0;
    });
  }

  void AwaitSettled() {
    AwaitReplicas();
    TrainUntil([&] { return cluster_.map().CountMoving() == 0; });
    workload_->Finish();
  }

  // A replica may be lost for good only while its set has another.
  void LoseReplicas() {
    AwaitReplicas();
    // With luck, partitions are on their way to or from the victim.
    if (random_.Below(2) == 0) Join();
    Train(Seconds(random_.Uniform()));
    const size_t victim = AnyRunning();
    cluster_.Kill(victim);
    const bool is_wiped = random_.Below(2) == 0;
    Note(is_wiped ? "kill and wipe" : "power cut", victim);
    is_wiped ? cluster_.Wipe(victim) : cluster_.CutPower(victim);
    Train(Seconds(random_.Uniform() * 7));
    cluster_.Start(victim);
    TrainUntil([&] { return cluster_.is_map_current(); });
  }

  // With a log, any number of servers may die at any time, in the midst of a write too.
  void Crash() {
    for (uint64_t count = random_.Below(4) == 0 ? kMachines : 1 + random_.Below(2); count > 0;
         --count) {
      const size_t victim = random_.Below(kMachines);
      if (!is_running(victim)) continue;
      FakeWorld::Process& dying = process(victim);
      dying.files.DieAfter(random_.Below(30), [&dying] { dying.frozen = true; });
      Train(Seconds(random_.Uniform() / 4));
      Note("kill", victim);
      cluster_.Kill(victim);
      if (*options_.storage.durability == Durability::kFsync && random_.Below(2) == 0)
        cluster_.CutPower(victim);
      down_.push_back(victim);
    }
    Train(Seconds(random_.Uniform() * 7));
    for (const size_t machine : std::exchange(down_, {})) cluster_.Start(machine);
  }

  void Join() {
    const size_t machine = random_.Below(kMachines);
    if (is_running(machine)) return;
    Note("start", machine);
    cluster_.Start(machine);
  }

  void Isolate(size_t victim) {
    Note("cut off with a client", victim);
    FakeWorld::Process& client = cluster_.clients[random_.Below(Workload::kClients)].process;
    for (size_t other = 0; other < kMachines; ++other) {
      if (other == victim) continue;
      cluster_.world.Cut(process(other), process(victim));
      cluster_.world.Cut(process(other), client);
    }
    cluster_.etcd.Cut(&process(victim));
  }

  void InjectFault() {
    const size_t victim = AnyRunning();
    switch (random_.Below(9)) {
      case 0:
        return LoseReplicas();
      case 1:
        return has_log() ? Crash() : LoseReplicas();
      case 2:
        return Join();
      case 3:
        Note("drain", victim);
        return cluster_.Drain(victim);
      case 4:
        Note("pause", victim);
        process(victim).frozen = true;
        break;
      case 5:
        Isolate(victim);
        break;
      case 6:
        Note("cut one way from", victim);
        cluster_.world.Cut(process(victim), process(AnyRunning()));
        break;
      case 7:
        Note("cut off from etcd", victim);
        cluster_.etcd.Cut(random_.Below(2) == 0 ? &process(victim) : nullptr);
        break;
      default:
        return Heal();
    }
    Train(Seconds(random_.Uniform() * 12));
    // Otherwise the next fault comes on top of this one.
    if (random_.Below(3) != 0) Heal();
  }

  const ServerOptions options_;
  // It must outlive the requests that the cluster's clients fail when they are destroyed.
  std::optional<Workload> workload_;
  SteppedCluster cluster_;
  Random& random_ = cluster_.random;
  std::vector<size_t> down_;
  Seconds next_heal_{0};
  std::vector<std::string> faults_;
};

// Gives 0 after a failure.
uint64_t Simulate(uint64_t seed) {
  Simulation simulation(seed);
  try {
    return simulation.Run();
  } catch (const std::exception& error) {
    ADD_FAILURE() << "seed " << seed << ": " << error.what() << "\nTo repeat it: ./dev bazel test "
                  << "--test_env=" << kSeedVariable << "=" << seed
                  << " --test_env=" << kSeedVariable << "S=1 //tests/core/cluster:simulation_test\n"
                  << simulation.History();
    return 0;
  }
}

TEST(ClusterSimulation, EveryPushCountsOnceAndNoReadIsStale) {
  const uint64_t count = NumberFromEnvironment(absl::StrCat(kSeedVariable, "S"), 0);
  const SteadyClock clock;
  const Seconds end = clock.Now() + Seconds(60);
  uint64_t done = 0;
  for (; (count > 0 ? done < count : clock.Now() < end) && !HasFailure(); ++done) {
    Simulate(BaseSeed() + done);
  }
  std::cout << done << " seeds\n";
}

// The Adam rows depend on the order in which the clients' pushes came.
TEST(ClusterSimulation, ASeedReproduces) { EXPECT_EQ(Simulate(BaseSeed()), Simulate(BaseSeed())); }

}  // namespace
}  // namespace parashard
