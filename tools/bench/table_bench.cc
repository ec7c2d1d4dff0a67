#include "tools/bench/benchmarks.h"
#include "tools/bench/plain_server.h"
#include "tools/bench/workload.h"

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

Comparisons CompareLatency(Workload& workload, TableSystem& ours, TableSystem& theirs,
                           size_t keys) {
  constexpr size_t kPulls = 2000;
  Rounds middle, tail;
  for (int round = 0; round < 5; ++round) {
    for (const auto& [system, side] :
         {std::pair{&ours, &Rounds::ours}, {&theirs, &Rounds::theirs}}) {
      PS_ASSIGN_OR_RETURN(const auto times, workload.TimePulls(*system, kPulls, keys));
      (middle.*side).push_back(times[kPulls / 2]);
      (tail.*side).push_back(times[kPulls * 99 / 100]);
    }
  }
  return std::vector{middle.Compare("table", absl::StrCat("us a ", keys, "-key pull, p50"), kPlain),
                     tail.Compare("table", absl::StrCat("us a ", keys, "-key pull, p99"), kPlain)};
}

}  // namespace

Comparisons BenchTable(const std::string& parashard, const std::string& folder) {
  std::vector<Comparison> results;
  for (const auto& [route, name] : {std::pair{Route::kTrusted, "trusted"},
                                    {Route::kEncrypted, "encrypted"},
                                    {Route::kOneHost, "one host"}}) {
    PS_ASSIGN_OR_RETURN(ServerPair servers, ServerPair::Start(parashard, folder, route));
    auto& [workload, ours, theirs] = servers;
    PS_ASSIGN_OR_RETURN(const Rounds rates, workload.RunAlternately(*ours, *theirs, 9, 300));
    // They differ on the one key in a few hundred that was ever drawn twice in a step, which the
    // plain server steps twice instead of summing.
    PS_RETURN_IF_ERROR(workload.CheckSameRows(*ours, *theirs, 0.98, 1e-6F));
    results.push_back(rates.Compare("table", absl::StrCat("million keys/s, ", name), kPlain));
    if (route != Route::kTrusted) continue;
    for (const size_t keys : {1, 1000}) {
      PS_ASSIGN_OR_RETURN(const auto rows, CompareLatency(workload, *ours, *theirs, keys));
      results.insert(results.end(), rows.begin(), rows.end());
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
  PS_ASSIGN_OR_RETURN(const auto large, ParashardSystem::Start(parashard, {}));
  PS_ASSIGN_OR_RETURN(const auto small, ParashardSystem::Start(parashard, {}));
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
