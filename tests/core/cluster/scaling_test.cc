// Counts the traffic of clusters of 2 to 64 servers, on a network with no faults. The method and
// the figures are in docs/internals/replication.md.

#include <algorithm>
#include <ctime>
#include <iostream>
#include <map>
#include <optional>
#include <string>

#include "absl/strings/str_format.h"
#include "tests/core/cluster/workload.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

// Enough for a step to have keys in every partition.
constexpr uint64_t kKeys = 8192;
constexpr int kSteps = 10;
constexpr Seconds kIdleTime{12};

struct Cost {
  Cost operator/(double count) const {
    return {messages / count, bytes / count, time / count, processor_time / count};
  }

  double messages = 0;
  double bytes = 0;
  Seconds time{0};  // Of the world's clock.
  Seconds processor_time{0};
};

struct Costs {
  Cost idle_second;
  Cost join;
  Cost failover;
  Cost step;
};

Cost Measure(SteppedCluster& cluster, const std::function<void()>& action) {
  const auto total = [&] {
    return Cost{static_cast<double>(cluster.world.messages_sent()),
                static_cast<double>(cluster.world.bytes_sent()), cluster.now(),
                Seconds(static_cast<double>(std::clock()) / CLOCKS_PER_SEC)};
  };
  const Cost before = total();
  action();
  const Cost after = total();
  return {after.messages - before.messages, after.bytes - before.bytes, after.time - before.time,
          after.processor_time - before.processor_time};
}

SteppedCluster::Options OptionsFor(uint32_t servers) {
  return {.faults = {.seed = 1},
          .server = {.storage = {.durability = Durability::kNone, .replicas = 2},
                     .cluster = ClusterOptions{.first_servers = servers}},
          .machine_count = servers + 1,
          .lets_work_lag = false};
}

Costs MeasureCluster(uint32_t servers) {
  std::optional<Workload> workload;  // It must outlive the cluster's clients.
  SteppedCluster cluster(OptionsFor(servers));
  const auto settle = [&] { cluster.StepUntil([&] { return cluster.is_settled(); }); };
  for (uint32_t machine = 0; machine < servers; ++machine) cluster.Start(machine);
  settle();
  cluster.Elapse(Seconds(1));

  Costs costs;
  costs.idle_second = Measure(cluster, [&] { cluster.Elapse(kIdleTime); });
  costs.idle_second = costs.idle_second / costs.idle_second.time.count();

  // The tables are still empty, so that the copies' rows are not counted as coordination.
  workload.emplace(cluster, kKeys, /*dim=*/4);
  costs.join = Measure(cluster, [&] {
    cluster.Start(servers);
    settle();
  });
  costs.failover = Measure(cluster, [&] {
    cluster.Kill(cluster.leader() == 1 ? 0 : 1);
    settle();
  });

  workload->RunSyncStep();
  const auto train = [&] {
    for (int step = 0; step < kSteps; ++step) workload->RunSyncStep();
  };
  costs.step = Measure(cluster, train) / kSteps;
  workload->CheckTotals();
  return costs;
}

void Print(uint32_t servers, const Costs& costs) {
  const auto traffic = [&](const Cost& cost) {
    return absl::StrFormat("%.1f, %.1f kB", cost.messages / servers, cost.bytes / servers / 1000);
  };
  std::cout << absl::StrFormat("| %d | %s | %s, %.1f s | %s, %.1f s | %.1f | %.0f kB | %.1f ms |\n",
                               servers, traffic(costs.idle_second), traffic(costs.join),
                               costs.join.time.count(), traffic(costs.failover),
                               costs.failover.time.count(), costs.step.messages / servers,
                               costs.step.bytes / 1000, costs.step.processor_time.count() * 1000);
}

// Small clusters differ much, as each partition that moves is a large share of them.
TEST(ClusterScaling, TrafficForEachServerDoesNotGrowWithTheCluster) {
  constexpr uint32_t kLargestSmallCluster = 8;
  constexpr double kSlack = 1.1;
  std::map<std::string, double> small;  // The most that a small cluster has had of each count.
  std::cout << "| Servers | Idle second | Join | Failover | Step: messages | bytes | processor |\n";
  for (const uint32_t servers : {2, 4, 8, 16, 32, 64}) {
    const Costs costs = MeasureCluster(servers);
    Print(servers, costs);
    for (const auto& [name, total] : {std::pair{"idle messages", costs.idle_second.messages},
                                      {"idle bytes", costs.idle_second.bytes},
                                      {"a join's messages", costs.join.messages},
                                      {"a join's bytes", costs.join.bytes},
                                      {"a failover's messages", costs.failover.messages},
                                      {"a failover's bytes", costs.failover.bytes},
                                      {"a step's messages", costs.step.messages},
                                      {"a step's bytes", costs.step.bytes}}) {
      if (servers <= kLargestSmallCluster) {
        small[name] = std::max(small[name], total / servers);
      } else {
        EXPECT_LE(total / servers, kSlack * small[name]) << name << ", " << servers << " servers";
      }
    }
    EXPECT_LE(costs.idle_second.messages / servers, 20) << servers << " servers";
    // The keys and values take 168 bytes for each key, and only headers should come on top.
    EXPECT_LE(costs.step.bytes / kKeys, 256) << servers << " servers";
  }
}

}  // namespace
}  // namespace parashard
