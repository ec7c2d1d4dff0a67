#include <array>
#include <ctime>

#include "tools/bench/harness/benchmarks.h"
#include "tools/bench/table/limit_server.h"
#include "tools/bench/table/plain_server.h"
#include "tools/bench/table/workload.h"

namespace parashard {
namespace {

constexpr char kPlain[] = "plain server";

// Both servers, filled.
struct ServerPair {
  static absl::StatusOr<ServerPair> Start(const std::string& parashard, const std::string& folder,
                                          Route route) {
    ServerPair servers;
    PS_ASSIGN_OR_RETURN(servers.ours, ParashardSystem::Start(parashard, {}, route));
    PS_ASSIGN_OR_RETURN(servers.theirs, StartPlainSystem(folder, route));
    PS_RETURN_IF_ERROR(servers.workload.Fill(*servers.ours).status());
    PS_RETURN_IF_ERROR(servers.workload.Fill(*servers.theirs).status());
    return servers;
  }

  Workload workload{Workload::Draw::kUniform};
  std::unique_ptr<TableSystem> ours;
  std::unique_ptr<TableSystem> theirs;
};

Comparisons CompareLatency(ServerPair& servers, size_t keys, std::string_view route) {
  constexpr size_t kPulls = 2000;
  Rounds middle, tail;
  for (int round = 0; round < 5; ++round) {
    for (const auto& [system, side] :
         {std::pair{servers.ours.get(), &Rounds::ours}, {servers.theirs.get(), &Rounds::theirs}}) {
      PS_ASSIGN_OR_RETURN(const auto times, servers.workload.TimePulls(*system, kPulls, keys));
      (middle.*side).push_back(times[kPulls / 2]);
      (tail.*side).push_back(times[kPulls * 99 / 100]);
    }
  }
  const std::string unit = absl::StrCat("us, ", keys, "-key pull, ", route);
  return std::vector{middle.Compare("table", unit + " p50", kPlain),
                     tail.Compare("table", unit + " p99", kPlain)};
}

// One system's rounds: millions of keys a second, and both processes' nanoseconds for a key.
struct Throughput {
  absl::Status MeasureRound(Workload& workload, TableSystem& system, size_t keys) {
    const auto own_time = [] { return Seconds(1.0 * std::clock() / CLOCKS_PER_SEC); };
    PS_ASSIGN_OR_RETURN(const Seconds server_start, system.server().CpuTime());
    const Seconds start = server_start + own_time();
    PS_ASSIGN_OR_RETURN(rates.emplace_back(), workload.Measure(system));
    PS_ASSIGN_OR_RETURN(const Seconds server_end, system.server().CpuTime());
    costs.push_back((server_end + own_time() - start).count() * 1e9 / keys);
    return absl::OkStatus();
  }

  std::vector<double> rates;
  std::vector<double> costs;
};

Comparisons CompareThroughput(ServerPair& servers, Route route, const std::string& name) {
  constexpr size_t kSteps = 300;
  auto& [workload, ours, plain] = servers;
  PS_ASSIGN_OR_RETURN(const auto limit, StartLimitSystem(route));
  PS_RETURN_IF_ERROR(workload.Fill(*limit).status());
  const std::array systems = {ours.get(), plain.get(), limit.get()};
  std::array<Throughput, systems.size()> measured;
  for (int round = 0; round < 9; ++round) {
    workload.DrawKeys(kSteps);
    for (size_t i = 0; i < systems.size(); ++i) {
      PS_RETURN_IF_ERROR(
          measured[i].MeasureRound(workload, *systems[i], kSteps * Workload::kKeysPerStep));
    }
  }
  // They differ on the one key in a few hundred that was ever drawn twice in a step, which the
  // others step twice instead of summing.
  PS_RETURN_IF_ERROR(workload.CheckSameRows(*ours, *plain, 0.98, 1e-6F));
  PS_RETURN_IF_ERROR(workload.CheckSameRows(*ours, *limit, 0.98, 1e-6F));
  std::vector<Comparison> results;
  for (const auto& [peer, peer_name] :
       {std::pair{measured[1], kPlain}, {measured[2], "the limit"}}) {
    results.push_back(Rounds{measured[0].rates, peer.rates}.Compare(
        "table", "million keys/s, " + name, peer_name));
    results.push_back(
        Rounds{measured[0].costs, peer.costs}.Compare("table", "CPU ns a key, " + name, peer_name));
  }
  return results;
}

}  // namespace

Comparisons BenchTable(const std::string& parashard, const std::string& folder) {
  std::vector<Comparison> results;
  for (const auto& [route, name] : {std::pair{Route::kOneHost, "one host"},
                                    {Route::kTrusted, "trusted"},
                                    {Route::kEncrypted, "encrypted"}}) {
    PS_ASSIGN_OR_RETURN(ServerPair servers, ServerPair::Start(parashard, folder, route));
    for (const Comparisons& rows :
         {CompareThroughput(servers, route, name), CompareLatency(servers, 1, name),
          CompareLatency(servers, 1000, name)}) {
      PS_RETURN_IF_ERROR(rows.status());
      results.insert(results.end(), rows->begin(), rows->end());
    }
  }
  return results;
}

Comparisons BenchMemory(const std::string& parashard, const std::string& folder) {
  PS_ASSIGN_OR_RETURN(const ServerPair servers,
                      ServerPair::Start(parashard, folder, Route::kTrusted));
  std::vector<Comparison> rows;
  for (const auto& [field, unit] :
       {std::pair{"VmRSS:", "bytes/row"}, {"VmHWM:", "bytes/row at peak"}}) {
    PS_ASSIGN_OR_RETURN(const double ours, servers.ours->server().Bytes(field));
    PS_ASSIGN_OR_RETURN(const double theirs, servers.theirs->server().Bytes(field));
    rows.push_back(Rounds{{ours / Workload::kRows}, {theirs / Workload::kRows}}.Compare(
        "memory", unit, kPlain));
  }
  return rows;
}

Comparisons BenchLargeTable(const std::string& parashard, const std::string&) {
  constexpr size_t kLargeRows = 10 * Workload::kRows;
  // The default budget of a smaller machine would make the large table spill.
  PS_ASSIGN_OR_RETURN(const auto large, ParashardSystem::Start(parashard, {"--memory", "16GiB"}));
  PS_ASSIGN_OR_RETURN(const auto small, ParashardSystem::Start(parashard, {"--memory", "16GiB"}));
  Workload on_large(Workload::Draw::kUniform, kLargeRows);
  Workload on_small(Workload::Draw::kUniform);
  PS_ASSIGN_OR_RETURN(const Seconds large_stall, on_large.Fill(*large));
  PS_RETURN_IF_ERROR(on_small.Fill(*small).status());
  Rounds rates;
  for (int round = 0; round < 9; ++round) {
    on_large.DrawKeys(300);
    on_small.DrawKeys(300);
    PS_ASSIGN_OR_RETURN(rates.ours.emplace_back(), on_large.Measure(*large));
    PS_ASSIGN_OR_RETURN(rates.theirs.emplace_back(), on_small.Measure(*small));
  }
  PS_ASSIGN_OR_RETURN(const std::vector<TableInfo> tables, large->client().Describe());
  if (tables.at(0).rows != kLargeRows) return absl::DataLossError("the large table lacks rows");
  return std::vector{rates.Compare("large-table", "million keys/s", "10M rows"),
                     Rounds{{large_stall.count() * 1e3}, {100}}.Compare(
                         "large-table", "ms, slowest step of growth", "the bound")};
}

Comparisons BenchLog(const std::string& parashard, const std::string& folder) {
  // Enough for the log to call for a snapshot in every round.
  constexpr size_t kSteps = 3000;
  PS_ASSIGN_OR_RETURN(const auto ours, ParashardSystem::Start(parashard, {"--dir", folder}));
  PS_ASSIGN_OR_RETURN(const auto theirs, ParashardSystem::Start(parashard, {}));
  Workload workload(Workload::Draw::kUniform);
  PS_RETURN_IF_ERROR(workload.Fill(*ours).status());
  PS_RETURN_IF_ERROR(workload.Fill(*theirs).status());
  PS_ASSIGN_OR_RETURN(const Rounds rates, workload.RunAlternately(*ours, *theirs, 5, kSteps));
  PS_RETURN_IF_ERROR(ours->Restart());
  PS_RETURN_IF_ERROR(workload.CheckSameRows(*ours, *theirs, 1, 0));
  return std::vector{rates.Compare("log", "million keys/s", "no log")};
}

Comparisons BenchSpill(const std::string& parashard, const std::string& folder) {
  Workload workload(Workload::Draw::kZipf);
  PS_ASSIGN_OR_RETURN(const auto theirs, ParashardSystem::Start(parashard, {}));
  PS_RETURN_IF_ERROR(workload.Fill(*theirs).status());
  PS_ASSIGN_OR_RETURN(const double size, theirs->server().Bytes("VmRSS:"));
  const auto budget = static_cast<uint64_t>(size / 10);
  PS_ASSIGN_OR_RETURN(const auto ours,
                      ParashardSystem::Start(parashard, {"--dir", folder, "--durability", "none",
                                                         "--memory", absl::StrCat(budget)}));
  PS_RETURN_IF_ERROR(workload.Fill(*ours).status());
  PS_ASSIGN_OR_RETURN(const Rounds rates, workload.RunAlternately(*ours, *theirs, 5, 1000));
  PS_RETURN_IF_ERROR(workload.CheckSameRows(*ours, *theirs, 1, 0));
  PS_ASSIGN_OR_RETURN(const double peak, ours->server().Bytes("VmHWM:"));
  return std::vector{rates.Compare("spill", "million keys/s", "in memory"),
                     Rounds{{peak / (1 << 20)}, {size / 10 / (1 << 20)}}.Compare(
                         "spill", "MiB at peak", "the budget")};
}

}  // namespace parashard
