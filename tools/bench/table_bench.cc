#include "tools/bench/table_bench.h"

#include "tools/bench/plain_server.h"
#include "tools/bench/workload.h"

namespace parashard {

Comparisons BenchTable(const std::string& parashard, const std::string&) {
  constexpr char kPeer[] = "plain server";
  PS_ASSIGN_OR_RETURN(const auto ours, ParashardSystem::Start(parashard, {}));
  PS_ASSIGN_OR_RETURN(const auto theirs, StartPlainSystem());
  Workload workload(Workload::Draw::kUniform);
  PS_RETURN_IF_ERROR(workload.Fill(*ours));
  PS_RETURN_IF_ERROR(workload.Fill(*theirs));
  PS_ASSIGN_OR_RETURN(const Rounds rates, workload.TakeTurns(*ours, *theirs, 9, 300));
  // They differ on the one key in a few hundred that was ever drawn twice in a step, which the
  // plain server steps twice instead of summing.
  PS_RETURN_IF_ERROR(workload.CheckSameRows(*ours, *theirs, 0.98, 1e-6F));

  std::vector<Comparison> results = {rates.Compare("table", "million keys/s", kPeer)};
  for (const auto& [field, unit] :
       {std::pair{"VmRSS:", "bytes/row"}, {"VmHWM:", "bytes/row at peak"}}) {
    PS_ASSIGN_OR_RETURN(const double our_bytes, ours->server().Bytes(field));
    PS_ASSIGN_OR_RETURN(const double their_bytes, theirs->server().Bytes(field));
    results.push_back(
        Rounds{{our_bytes / Workload::kRows}, {their_bytes / Workload::kRows}}.Compare(
            "memory", unit, kPeer));
  }
  return results;
}

Comparisons BenchLog(const std::string& parashard, const std::string& folder) {
  // Enough for the log to call for a snapshot in every round.
  constexpr size_t kSteps = 3000;
  PS_ASSIGN_OR_RETURN(const auto ours, ParashardSystem::Start(parashard, {"--dir", folder}));
  PS_ASSIGN_OR_RETURN(const auto theirs, ParashardSystem::Start(parashard, {}));
  Workload workload(Workload::Draw::kUniform);
  PS_RETURN_IF_ERROR(workload.Fill(*ours));
  PS_RETURN_IF_ERROR(workload.Fill(*theirs));
  PS_ASSIGN_OR_RETURN(const Rounds rates, workload.TakeTurns(*ours, *theirs, 5, kSteps));
  PS_RETURN_IF_ERROR(ours->Restart());
  PS_RETURN_IF_ERROR(workload.CheckSameRows(*ours, *theirs, 1, 0));
  return std::vector{rates.Compare("log", "million keys/s", "no log")};
}

Comparisons BenchSpill(const std::string& parashard, const std::string& folder) {
  Workload workload(Workload::Draw::kZipf);
  PS_ASSIGN_OR_RETURN(const auto theirs, ParashardSystem::Start(parashard, {}));
  PS_RETURN_IF_ERROR(workload.Fill(*theirs));
  PS_ASSIGN_OR_RETURN(const double size, theirs->server().Bytes("VmRSS:"));
  const auto budget = static_cast<uint64_t>(size / 10);
  PS_ASSIGN_OR_RETURN(const auto ours,
                      ParashardSystem::Start(parashard, {"--dir", folder, "--durability", "none",
                                                         "--memory", absl::StrCat(budget)}));
  PS_RETURN_IF_ERROR(workload.Fill(*ours));
  PS_ASSIGN_OR_RETURN(const Rounds rates, workload.TakeTurns(*ours, *theirs, 5, 1000));
  PS_RETURN_IF_ERROR(workload.CheckSameRows(*ours, *theirs, 1, 0));
  PS_ASSIGN_OR_RETURN(const double peak, ours->server().Bytes("VmHWM:"));
  return std::vector{rates.Compare("spill", "million keys/s", "in memory"),
                     Rounds{{peak / (1 << 20)}, {size / 10 / (1 << 20)}}.Compare(
                         "spill", "MiB at peak", "the budget")};
}

}  // namespace parashard
