#include <algorithm>
#include <iostream>
#include <set>
#include <vector>

#include "absl/strings/str_join.h"
#include "common/buffer.h"
#include "common/clock.h"
#include "common/concurrency/thread_pool.h"
#include "common/os/cores.h"
#include "model/gemm.h"
#include "tools/bench/harness/benchmarks.h"
#include "tools/bench/harness/figures.h"

namespace parashard {
namespace {

// The peak rate of float matrix products, with each core working independently.
double SgemmOperationsPerSecond() {
  // Matrices that fit a core's own cache give the highest rate.
  constexpr size_t kSide = 256;
  constexpr size_t kProducts = 5000;
  const int cores = UsableCores();
  ThreadPool pool(cores);
  const SteadyClock clock;
  const Seconds start = clock.Now();
  pool.ParallelFor(cores, [](size_t) {
    const Buffer memory = Buffer::Allocate<float>(3 * kSide * kSide);
    std::ranges::fill(memory.As<float>(), 0.5F);
    float* first = memory.As<float>().data();
    for (size_t i = 0; i < kProducts; ++i) {
      Multiply({first, kSide}, {first + kSide * kSide, kSide}, kSide, kSide, kSide,
               first + 2 * kSide * kSide);
    }
  });
  return 2.0 * kSide * kSide * kSide * kProducts * cores / (clock.Now() - start).count();
}

constexpr int kTrainingRounds = 5;
constexpr double kAucTolerance = 0.003;

using Arguments = std::vector<std::string>;

Arguments operator+(Arguments first, const Arguments& rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

Arguments InOwnNetwork(const Arguments& command) {
  return Arguments{"unshare", "--map-root-user", "--net"} + command;
}

// The commands that train on the data in a folder.
struct Scripts {
  // Writes the data.
  static absl::StatusOr<Scripts> Prepare(const std::string& folder) {
    Scripts scripts{folder};
    PS_ASSIGN_OR_RETURN(scripts.torch, PeersPython());
    PS_RETURN_IF_ERROR(RunForFigures(scripts.Run(scripts.torch, "clicks"), 0).status());
    return scripts;
  }

  Arguments Run(const std::string& python, std::string_view script) const {
    return {python, "-B", absl::StrCat("tools/bench/training/", script, ".py"), folder};
  }

  std::string folder;
  std::string torch;
};

// A system, with the ways to run it. The fastest of them counts.
struct Trainer {
  void AddOnAnyThreads(const Arguments& command) {
    for (const int threads : std::set{1, UsableCores()})
      settings.push_back(command + Arguments{absl::StrCat(threads)});
  }

  // The first round tries all settings, and the others only its best.
  absl::Status RunRound() {
    std::vector<double> best = {0, 0};
    for (const Arguments& command : std::vector(settings)) {
      PS_ASSIGN_OR_RETURN(const std::vector<double> figures, RunForFigures(command, 2));
      std::cerr << absl::StrJoin(command, " ") << ": " << absl::StrJoin(figures, ", AUC ") << '\n';
      if (figures[0] <= best[0]) continue;
      best = figures;
      settings = {command};
    }
    rates.push_back(best[0] / 1000);
    aucs.push_back(best[1]);
    return absl::OkStatus();
  }

  std::string name;
  std::vector<Arguments> settings;
  std::vector<double> rates;
  std::vector<double> aucs;
  // A rate counts only for a model that is about as good as the others.
  double min_auc = 0.76;
  bool checks_every_round = true;  // Every round must reach that, and not only the median.
};

// With OpenBLAS and with MKL.
absl::StatusOr<Trainer> PlainTorch(const Scripts& scripts, const std::string& model) {
  PS_ASSIGN_OR_RETURN(const std::string with_mkl, PeersPython("FBGEMM"));
  Trainer torch{"PyTorch"};
  for (const std::string& python : {scripts.torch, with_mkl})
    torch.AddOnAnyThreads(scripts.Run(python, "in_torch") + Arguments{model, "sparse"});
  return torch;
}

// parashard comes first.
absl::StatusOr<std::vector<Trainer>> AllSystems(const Scripts& scripts, const std::string& model) {
  PS_ASSIGN_OR_RETURN(const std::string fbgemm_python, PeersPython("FBGEMM"));
  PS_ASSIGN_OR_RETURN(const std::string paddle_python, PeersPython("PADDLE"));
  const Trainer ours{
      "parashard",
      {scripts.Run(scripts.torch, "built_in") + Arguments{model, absl::StrCat(UsableCores())}}};
  PS_ASSIGN_OR_RETURN(const Trainer torch, PlainTorch(scripts, model));
  Trainer fbgemm{"FBGEMM"};
  for (const char* table : {"fbgemm", "fbgemm-rowwise"})
    fbgemm.AddOnAnyThreads(scripts.Run(fbgemm_python, "in_torch") + Arguments{model, table});
  // Its update rule learns this data less well, and unevenly, so its speed is taken at a lower AUC.
  Trainer paddle{.name = "Paddle", .min_auc = 0.755, .checks_every_round = false};
  paddle.AddOnAnyThreads(InOwnNetwork(scripts.Run(paddle_python, "in_paddle") + Arguments{model}));
  return std::vector{ours, torch, fbgemm, paddle};
}

// Compares the first with each of the others. `after_round` may be null.
Comparisons RunRounds(const std::string& benchmark, const std::string& model,
                      std::vector<Trainer>& all,
                      const std::function<void()>& after_round = nullptr) {
  for (int round = 0; round < kTrainingRounds; ++round) {
    for (Trainer& one : all) PS_RETURN_IF_ERROR(one.RunRound());
    if (after_round) after_round();
  }
  for (const Trainer& one : all) {
    if ((one.checks_every_round ? std::ranges::min(one.aucs) : Rounds::Median(one.aucs)) <
        one.min_auc)
      return absl::DataLossError(one.name + " has not learnt the data");
  }
  std::vector<Comparison> rows;
  for (const Trainer& peer : std::span(all).subspan(1)) {
    if (Rounds::Median(all[0].aucs) < Rounds::Median(peer.aucs) - kAucTolerance)
      return absl::DataLossError("parashard has learnt less than " + peer.name);
    rows.push_back(Rounds{all[0].rates, peer.rates}.Compare(
        benchmark, model + ", thousand samples/s", peer.name));
    rows.push_back(Rounds{all[0].aucs, peer.aucs}.Compare(benchmark, model + ", AUC", peer.name));
  }
  return rows;
}

}  // namespace

Comparisons BenchTrainDeep(const std::string&, const std::string& folder) {
  // Each weight of clicks.py's layers is in three products, with two operations in each.
  constexpr double kOperationsPerSample = 6.0 * ((26 * 16 + 13) * 400 + 2 * 400 * 400 + 400);
  PS_ASSIGN_OR_RETURN(const Scripts scripts, Scripts::Prepare(folder));
  PS_ASSIGN_OR_RETURN(std::vector<Trainer> all, AllSystems(scripts, "deep"));
  std::vector<double> limits;
  PS_ASSIGN_OR_RETURN(std::vector<Comparison> rows, RunRounds("train-deep", "deep", all, [&] {
                        limits.push_back(SgemmOperationsPerSecond() / kOperationsPerSample / 1000);
                      }));
  rows.push_back(
      Rounds{all[0].rates, limits}.Compare("train-deep", "deep, thousand samples/s", "sgemm"));
  return rows;
}

Comparisons BenchTrainWide(const std::string&, const std::string& folder) {
  PS_ASSIGN_OR_RETURN(const Scripts scripts, Scripts::Prepare(folder));
  std::vector<Comparison> rows;
  for (const char* model : {"wide", "fm"}) {
    PS_ASSIGN_OR_RETURN(std::vector<Trainer> all, AllSystems(scripts, model));
    PS_ASSIGN_OR_RETURN(const std::vector<Comparison> more, RunRounds("train-wide", model, all));
    rows.insert(rows.end(), more.begin(), more.end());
  }
  return rows;
}

Comparisons BenchTrainTorch(const std::string& parashard, const std::string& folder) {
  PS_ASSIGN_OR_RETURN(const Scripts scripts, Scripts::Prepare(folder));
  Trainer ours{"parashard"};
  ours.AddOnAnyThreads(
      Arguments{parashard, "launch", "--server_num=1", "--trainer_num=1", "--log_dir", folder} +
      scripts.Run(scripts.torch, "in_torch") + Arguments{"fm", "parashard"});
  PS_ASSIGN_OR_RETURN(const Trainer torch, PlainTorch(scripts, "fm"));
  std::vector both = {ours, torch};
  return RunRounds("train-torch", "fm", both);
}

Comparisons BenchScale(const std::string&, const std::string& folder) {
  PS_ASSIGN_OR_RETURN(const Scripts scripts, Scripts::Prepare(folder));
  struct Cluster {
    int servers;
    int trainers;
    std::vector<double> times;
    std::vector<double> bytes;
  };
  std::vector<Cluster> clusters = {{1, 1}, {1, 16}, {2, 2}, {4, 4}, {8, 8}, {16, 1}, {16, 16}};
  for (int round = 0; round < kTrainingRounds; ++round) {
    for (auto& [servers, trainers, times, bytes] : clusters) {
      const Arguments command = scripts.Run(scripts.torch, "sample_cost") +
                                Arguments{absl::StrCat(servers), absl::StrCat(trainers)};
      PS_ASSIGN_OR_RETURN(const auto cost, RunForFigures(InOwnNetwork(command), 2));
      times.push_back(cost[0]);
      bytes.push_back(cost[1]);
    }
  }
  std::vector<Comparison> rows;
  for (const auto& [servers, trainers, times, bytes] : std::span(clusters).subspan(1)) {
    const std::string size = absl::StrCat(servers, " servers, ", trainers, " trainers: ");
    rows.push_back(Rounds{times, clusters[0].times}.Compare("scale", size + "us", "1 and 1"));
    rows.push_back(Rounds{bytes, clusters[0].bytes}.Compare("scale", size + "bytes", "1 and 1"));
  }
  return rows;
}

}  // namespace parashard
