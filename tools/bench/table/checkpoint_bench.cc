#include <iostream>

#include "tools/bench/harness/benchmarks.h"
#include "tools/bench/table/workload.h"
#include "worker/checkpointing/saving.h"

namespace parashard {
namespace {

constexpr size_t kRounds = 5;
constexpr size_t kChunkBytes = 1 << 20;

// Adds `amount` a second, in millions, to `rates`.
absl::Status Time(double amount, std::vector<double>& rates,
                  absl::FunctionRef<absl::Status()> work) {
  const SteadyClock clock;
  const Seconds start = clock.Now();
  PS_RETURN_IF_ERROR(work());
  rates.push_back(amount / (clock.Now() - start).count() / 1e6);
  return absl::OkStatus();
}

absl::Status WritePlainFile(FileSystem& files, const std::string& path, uint64_t bytes) {
  PS_ASSIGN_OR_RETURN(const auto file, files.Create(path));
  const std::string chunk(kChunkBytes, 'x');
  for (uint64_t done = 0; done < bytes; done += chunk.size())
    PS_RETURN_IF_ERROR(file->Append(chunk));
  return file->Sync();
}

absl::Status ReadPlainFile(FileSystem& files, const std::string& path) {
  PS_ASSIGN_OR_RETURN(const auto file, files.Open(path));
  std::string chunk(kChunkBytes, 'x');
  for (uint64_t done = 0; done < file->size(); done += chunk.size())
    PS_RETURN_IF_ERROR(file->Read(done, chunk));
  return absl::OkStatus();
}

absl::Status Save(ParashardSystem& system, FileSystem& files, const std::string& folder) {
  PS_ASSIGN_OR_RETURN(const auto save,
                      PendingSave::Begin(system.client(), files, folder, /*delta=*/false));
  return save->Commit({}).status();
}

absl::Status Load(ParashardSystem& system, FileSystem& files, const std::string& folder) {
  PS_ASSIGN_OR_RETURN(const CheckpointReader checkpoint, CheckpointReader::Open(files, folder));
  return ReplaceTables(system.client(), &checkpoint);
}

}  // namespace

Comparisons BenchCheckpoint(const std::string& parashard, const std::string& folder) {
  constexpr size_t kLoggedSteps = 1000;
  const double bytes = Workload::kRows * (sizeof(Entry) + BenchSpec().row_size() * sizeof(float));
  const double logged_keys = kLoggedSteps * Workload::kKeysPerStep;
  const std::string model = folder + "/model";
  const std::string plain = folder + "/plain";
  PosixFileSystem files;
  PS_ASSIGN_OR_RETURN(const auto system,
                      ParashardSystem::Start(parashard, {"--allow-dir", folder}));
  PS_ASSIGN_OR_RETURN(
      const auto logging,
      ParashardSystem::Start(parashard, {"--allow-dir", folder, "--dir", folder + "/state"}));
  Workload workload(Workload::Draw::kUniform);
  PS_RETURN_IF_ERROR(workload.Fill(*system).status());

  Rounds saves;
  Rounds loads;
  Rounds restores;
  Rounds replays;
  for (size_t round = 1; round <= kRounds; ++round) {
    std::cerr << "round " << round << " of " << kRounds << '\n';
    for (const std::string& path : {model, plain}) PS_RETURN_IF_ERROR(files.Remove(path));
    PS_RETURN_IF_ERROR(Time(bytes, saves.ours, [&] { return Save(*system, files, model); }));
    PS_RETURN_IF_ERROR(
        Time(bytes, saves.theirs, [&] { return WritePlainFile(files, plain, bytes); }));
    PS_RETURN_IF_ERROR(Time(bytes, loads.ours, [&] { return Load(*system, files, model); }));
    PS_RETURN_IF_ERROR(Time(bytes, loads.theirs, [&] { return ReadPlainFile(files, plain); }));
    // A load leaves a snapshot, and an empty log.
    PS_RETURN_IF_ERROR(Load(*logging, files, model));
    PS_RETURN_IF_ERROR(Time(bytes, restores.ours, [&] { return logging->Restart(); }));
    restores.theirs.push_back(loads.theirs.back());
    workload.DrawKeys(kLoggedSteps);
    PS_RETURN_IF_ERROR(Time(logged_keys, replays.theirs, [&] { return workload.Run(*logging); }));
    PS_RETURN_IF_ERROR(Time(logged_keys, replays.ours, [&] { return logging->Restart(); }));
    // That restart also had the snapshot to read.
    replays.ours.back() =
        logged_keys / (logged_keys / replays.ours.back() - bytes / restores.ours.back());
  }
  return std::vector{saves.Compare("checkpoint", "save, MB/s", "write + fsync"),
                     loads.Compare("checkpoint", "load, MB/s", "read"),
                     restores.Compare("checkpoint", "recover snapshot, MB/s", "read"),
                     replays.Compare("checkpoint", "replay, million keys/s", "training")};
}

}  // namespace parashard
