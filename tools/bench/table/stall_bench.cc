#include <algorithm>
#include <filesystem>
#include <set>
#include <thread>

#include "absl/functional/function_ref.h"
#include "tools/bench/harness/benchmarks.h"
#include "tools/bench/table/workload.h"

namespace parashard {
namespace {

// The longest of the small pulls that a second client makes, one each millisecond, during `work`.
absl::StatusOr<Seconds> LongestPullDuring(ParashardSystem& system,
                                          absl::FunctionRef<absl::Status()> work) {
  const std::unique_ptr<TableClient> client = system.NewClient();
  PS_RETURN_IF_ERROR(client->Connect());
  Seconds longest(0);
  absl::Status pulled;
  std::jthread reader([&](const std::stop_token& stop) {
    const SteadyClock clock;
    const TableSpec spec = BenchSpec();
    Random random(2);
    std::vector<Key> keys(16);
    std::vector<float> weights(keys.size() * kBenchDim);
    while (!stop.stop_requested() && pulled.ok()) {
      std::ranges::generate(keys,
                            [&] { return Workload::KeyNumber(random.Below(Workload::kRows)); });
      const Seconds start = clock.Now();
      pulled = client->Pull({spec, keys}, OnMissing::kInitialValue, weights);
      longest = std::max(longest, clock.Now() - start);
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  });
  PS_RETURN_IF_ERROR(work());
  reader = {};
  PS_RETURN_IF_ERROR(pulled);
  return longest;
}

// The folders of the committed snapshots, with no error if the server removes one meanwhile.
std::set<std::filesystem::path> ListSnapshots(const std::string& folder) {
  namespace fs = std::filesystem;
  std::set<fs::path> snapshots;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    const fs::path& path = entry->path();
    if (!path.filename().string().starts_with("snapshot-")) continue;
    entry.disable_recursion_pending();
    if (!path.has_extension()) snapshots.insert(path);
  }
  return snapshots;
}

// Trains until every partition has taken a snapshot.
absl::Status TrainThroughSnapshots(ParashardSystem& system, const std::string& folder) {
  Workload workload(Workload::Draw::kZipf);
  workload.DrawKeys(100);
  const std::set<std::filesystem::path> before = ListSnapshots(folder);
  for (std::set<std::filesystem::path> partitions; partitions.size() < kMaxPartitions;) {
    PS_RETURN_IF_ERROR(workload.Run(system));
    for (const std::filesystem::path& snapshot : ListSnapshots(folder)) {
      if (!before.contains(snapshot)) partitions.insert(snapshot.parent_path());
    }
  }
  return absl::OkStatus();
}

Comparisons MeasureStalls(const std::string& parashard, const std::string& folder,
                          const std::string& memory, const std::string& name) {
  PS_ASSIGN_OR_RETURN(const auto system,
                      ParashardSystem::Start(parashard, {"--dir", folder, "--memory", memory}));
  TableClient& client = system->client();
  PS_RETURN_IF_ERROR(client.SetDate(100));
  PS_RETURN_IF_ERROR(Workload(Workload::Draw::kUniform).Fill(*system).status());
  PS_ASSIGN_OR_RETURN(const Seconds snapshot, LongestPullDuring(*system, [&] {
                        return TrainThroughSnapshots(*system, folder);
                      }));

  PS_RETURN_IF_ERROR(client.SetDate(200));
  PS_RETURN_IF_ERROR(
      Workload(Workload::Draw::kUniform, Workload::kRows / 2).Fill(*system).status());
  const auto delete_older_half = [&]() -> absl::Status {
    PS_ASSIGN_OR_RETURN(const uint64_t deleted, client.Shrink(BenchSpec().name, {.min_score = 0}));
    return deleted == Workload::kRows / 2
               ? absl::OkStatus()
               : absl::DataLossError("the shrink did not delete half of the rows");
  };
  PS_ASSIGN_OR_RETURN(const Seconds shrink, LongestPullDuring(*system, delete_older_half));
  const auto row = [&](std::string_view work, Seconds longest) {
    return Rounds{{longest.count() * 1e3}, {100}}.Compare(
        "stall", absl::StrCat("ms, ", work, ", ", name), "the bound");
  };
  return std::vector{row("snapshot", snapshot), row("shrink", shrink)};
}

}  // namespace

Comparisons BenchStall(const std::string& parashard, const std::string& folder) {
  PS_ASSIGN_OR_RETURN(auto rows, MeasureStalls(parashard, folder + "/memory", "4GiB", "in memory"));
  PS_ASSIGN_OR_RETURN(const auto spilled,
                      MeasureStalls(parashard, folder + "/spill", "100MiB", "spilled"));
  rows.insert(rows.end(), spilled.begin(), spilled.end());
  return rows;
}

}  // namespace parashard
