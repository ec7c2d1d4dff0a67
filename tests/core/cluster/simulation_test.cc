// Deterministic simulation of a cluster. A seed decides its settings, the order of all work, the
// fate of each message, and a series of faults. See docs/internals/replication.md.
//
// PARASHARD_SIMULATION_SEED gives the first seed, and PARASHARD_SIMULATION_SEEDS their number.
// Without that, it takes fresh seeds for a minute.

#include <iostream>
#include <optional>

#include "absl/strings/str_join.h"
#include "tests/core/cluster/nemesis.h"
#include "tests/support/cluster/seeds.h"

namespace parashard {
namespace {

constexpr size_t kMachines = 5;
// As `first_servers`, it leaves the cluster's creation to the simulation.
constexpr uint32_t kNeverEnough = kMachines + 1;
constexpr uint64_t kKeys = 400;
constexpr int kFaults = 6;

SteppedCluster::Options OptionsFor(uint64_t seed) {
  constexpr Durability kDurabilities[] = {Durability::kNone, Durability::kLog, Durability::kFsync};
  Random random(Mix(seed));
  ServerOptions server{.worker_threads = static_cast<int>(1 + random.Below(3)),
                       .storage = {.durability = kDurabilities[random.Below(3)],
                                   .replicas = random.Below(3) == 0 ? 3U : 2U},
                       .snapshot_after_bytes = 256 << 10,
                       .snapshot_after_sizes = 0,
                       .background_record_bytes = 1 << 10};
  // Few runs spill, as they take longer.
  if (random.Below(30) == 0) {
    server.storage.memory = 1536 << 10;
    server.snapshot_after_bytes = 3 << 20;
  }
  const bool embeds_coordinator = server.storage.has_log() && random.Below(6) == 0;
  // A run's time goes with its partitions, but each of them meets the same faults.
  const bool has_one_range = !embeds_coordinator && random.Below(8) != 0;
  server.cluster = {.first_servers = has_one_range ? kNeverEnough : server.storage.replicas};
  return {.faults = {.drop = 0.01 * random.Below(3),
                     .repeat = 0.05,
                     .delay = 0.02 * random.Below(5),
                     .seed = seed},
          .server = server,
          .machine_count = kMachines,
          .embeds_coordinator = embeds_coordinator};
}

// Any difference between two runs of a seed is likely to show in `fingerprint`.
struct Outcome {
  uint64_t fingerprint = 0;
  uint64_t maps = 0;
  bool has_spilled = false;
};

class Simulation {
 public:
  explicit Simulation(uint64_t seed) : cluster_(OptionsFor(seed)) {}

  // Throws if a check fails.
  Outcome Run() {
    for (size_t machine = 0; machine < storage().replicas; ++machine) cluster_.Start(machine);
    if (cluster_.options().server.cluster->first_servers == kNeverEnough)
      cluster_.CreateWithOneRange();
    workload_.emplace(cluster_, kKeys, storage().memory > 0 ? 400 : 4);
    nemesis_.emplace(cluster_, *workload_);
    cluster_.Start(storage().replicas);
    for (int fault = 0; fault < kFaults; ++fault) nemesis_->InjectFault();
    nemesis_->AwaitSettled();
    CheckDrained();
    const uint64_t digest = workload_->CheckTotals();
    const bool has_spilled = storage().memory > 0 && workload_->HasSpilled();
    CompareReplicas(digest);
    return {Mix(digest + Mix(cluster_.world.bytes_sent() + Mix(cluster_.random.Next()))),
            cluster_.map().version, has_spilled};
  }

  // For the message of a failure.
  std::string History() {
    std::string text = absl::StrCat(
        "Durability ", kDurabilityNames[static_cast<size_t>(*storage().durability)], ", ",
        storage().replicas, " replicas, memory ", storage().memory,
        cluster_.options().embeds_coordinator ? ", no etcd\n" : ", etcd\n",
        nemesis_ ? absl::StrJoin(nemesis_->history(), "\n") : "", "\nThe log:\n",
        absl::StrJoin(cluster_.world.log(), "\n"), "\nThe map at ", cluster_.now().count(), ":\n");
    const ClusterMap& map = cluster_.map();
    const auto host = [&](std::string* out, const Incarnation& one) {
      const Member& member = map.members.at(one.member);
      absl::StrAppend(out, member.endpoint.host, member.is_down ? " (down)" : "",
                      member.is_draining ? " (draining)" : "",
                      member.incarnation == one ? "" : " (restarted)");
    };
    for (const Placement& one : map.partitions) {
      absl::StrAppend(&text, "epoch ", one.epoch, ": ", absl::StrJoin(one.replicas, ", ", host),
                      one.learner_since != 0 ? ", and a learner\n" : "\n");
    }
    return text;
  }

 private:
  const StorageSettings& storage() const { return cluster_.options().server.storage; }

  void CheckDrained() {
    for (const auto& [id, member] : cluster_.map().members) {
      if (member.is_draining && cluster_.map().Uses(id))
        Must(absl::InternalError(member.endpoint.host + " is drained, but has replicas"));
    }
  }

  // What a backup holds shows when it takes over, so each gets its turn.
  void CompareReplicas(uint64_t digest) {
    for (uint32_t backup = 1; backup < storage().replicas; ++backup) {
      nemesis_->Note("hand over, to compare the replicas");
      cluster_.RotateTargets();
      cluster_.StepUntil([&] { return cluster_.is_settled(); });
      if (workload_->CheckTotals() != digest) Must(absl::InternalError("the replicas differ"));
    }
  }

  // It must outlive the requests that the cluster's clients fail when they are destroyed.
  std::optional<Workload> workload_;
  SteppedCluster cluster_;
  std::optional<Nemesis> nemesis_;
};

Outcome Simulate(uint64_t seed) {
  Simulation simulation(seed);
  try {
    return simulation.Run();
  } catch (const std::exception& error) {
    ADD_FAILURE() << "seed " << seed << ": " << error.what() << "\nTo repeat it: ./dev bazel test "
                  << "--test_env=" << kSeedVariable << "=" << seed
                  << " --test_env=" << kSeedVariable << "S=1 //tests/core/cluster:simulation_test\n"
                  << simulation.History();
    return {};
  }
}

TEST(ClusterSimulation, EveryPushCountsOnceAndNoReadIsStale) {
  const uint64_t count = NumberFromEnvironment(absl::StrCat(kSeedVariable, "S"), 0);
  const SteadyClock clock;
  const Seconds end = clock.Now() + Seconds(60);
  uint64_t done = 0;
  uint64_t spilled = 0;
  uint64_t maps = 0;
  uint64_t fingerprint = 0;
  for (; (count > 0 ? done < count : clock.Now() < end) && !HasFailure(); ++done) {
    const Outcome outcome = Simulate(BaseSeed() + done);
    spilled += outcome.has_spilled ? 1 : 0;
    maps += outcome.maps;
    fingerprint += outcome.fingerprint;
  }
  std::cout << done << " seeds, " << spilled << " with spilled rows, " << maps
            << " versions of the map, fingerprint " << std::hex << fingerprint << std::dec << '\n';
}

// With this seed, a backup's surplus reaches its primary after that has gone on alone.
TEST(ClusterSimulation, ALateSurplusIsIgnored) { EXPECT_GT(Simulate(202098).maps, 0); }

TEST(ClusterSimulation, ASeedRepeatsExactly) {
  EXPECT_EQ(Simulate(BaseSeed()).fingerprint, Simulate(BaseSeed()).fingerprint);
}

}  // namespace
}  // namespace parashard
