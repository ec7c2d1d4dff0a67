#include "tools/bench/table_bench.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <iostream>

#include "common/clock.h"
#include "common/random.h"
#include "tools/bench/plain_server.h"

namespace parashard {
namespace {

constexpr size_t kRows = 10'000'000;
constexpr size_t kKeysPerStep = 16'384;
constexpr size_t kStepsPerRound = 150;
constexpr size_t kRounds = 9;

// Distinct, and spread over all 64 bits.
Key KeyNumber(size_t number) { return Mix(number * 3 + 1); }

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

class Workload {
 public:
  Workload() {
    std::ranges::generate(gradients_, [&] { return random_.Normal(); });
  }

  absl::Status Fill(TableSystem& system) const {
    std::vector<Key> keys;
    for (size_t first = 0; first < kRows; first += kKeysPerStep) {
      keys.clear();
      for (size_t i = first; i < std::min(kRows, first + kKeysPerStep); ++i)
        keys.push_back(KeyNumber(i));
      system.Select(keys);
      PS_RETURN_IF_ERROR(system.Push(std::span(gradients_).first(keys.size() * kBenchDim)));
    }
    return absl::OkStatus();
  }

  void DrawKeys() {
    std::ranges::generate(keys_, [&] { return KeyNumber(random_.Below(kRows)); });
  }

  // Gives keys a second.
  absl::StatusOr<double> RunRound(TableSystem& system) {
    const SteadyClock clock;
    const Seconds start = clock.Now();
    for (size_t step = 0; step < kStepsPerRound; ++step) {
      system.Select(std::span(keys_).subspan(step * kKeysPerStep, kKeysPerStep));
      PS_RETURN_IF_ERROR(system.Pull(weights_));
      PS_RETURN_IF_ERROR(system.Push(gradients_));
    }
    return keys_.size() / (clock.Now() - start).count();
  }

  // A rate counts only if both did the same work. They differ on the one key in a few hundred
  // that was ever drawn twice in a step, which the plain server steps twice instead of summing.
  absl::Status CheckSameRows(TableSystem& ours, TableSystem& theirs) {
    const auto keys = std::span(keys_).first(kKeysPerStep);
    std::vector<float> expected(weights_.size());
    ours.Select(keys);
    theirs.Select(keys);
    PS_RETURN_IF_ERROR(ours.Pull(weights_));
    PS_RETURN_IF_ERROR(theirs.Pull(expected));
    size_t equal = 0;
    for (size_t i = 0; i < expected.size(); ++i)
      equal += std::abs(weights_[i] - expected[i]) < 1e-6 ? 1 : 0;
    if (equal >= expected.size() * 98 / 100) return absl::OkStatus();
    return absl::DataLossError("the two servers ended with different rows");
  }

 private:
  Random random_{1};
  std::vector<Key> keys_ = std::vector<Key>(kStepsPerRound * kKeysPerStep);
  std::vector<float> gradients_ = std::vector<float>(kKeysPerStep * kBenchDim);
  std::vector<float> weights_ = std::vector<float>(kKeysPerStep * kBenchDim);
};

// `field` is "VmRSS:" or "VmHWM:".
absl::StatusOr<double> BytesPerRow(const TableSystem& system, std::string_view field) {
  std::ifstream status(absl::StrCat("/proc/", system.server_pid(), "/status"));
  std::string word;
  while (status >> word && word != field) {
  }
  if (double kibibytes = 0; status >> kibibytes) return kibibytes * 1024 / kRows;
  return absl::NotFoundError(absl::StrCat("the server's status has no ", field));
}

}  // namespace

absl::StatusOr<std::vector<Comparison>> BenchTables(const std::string& parashard) {
  constexpr char kPeer[] = "plain server";
  PS_ASSIGN_OR_RETURN(const auto ours, StartParashard(parashard));
  PS_ASSIGN_OR_RETURN(const auto theirs, StartPlainSystem());
  Workload workload;
  std::cerr << "filling both servers\n";
  PS_RETURN_IF_ERROR(workload.Fill(*ours));
  PS_RETURN_IF_ERROR(workload.Fill(*theirs));

  std::vector<double> our_rates(kRounds);
  std::vector<double> their_rates(kRounds);
  std::vector<double> ratios(kRounds);
  for (size_t round = 0; round < kRounds; ++round) {
    workload.DrawKeys();
    PS_ASSIGN_OR_RETURN(our_rates[round], workload.RunRound(*ours));
    PS_ASSIGN_OR_RETURN(their_rates[round], workload.RunRound(*theirs));
    ratios[round] = our_rates[round] / their_rates[round];
    std::cerr << "round " << round + 1 << " of " << kRounds << ": ratio " << ratios[round] << '\n';
  }
  PS_RETURN_IF_ERROR(workload.CheckSameRows(*ours, *theirs));

  std::vector<Comparison> results = {{"table", "million keys/s", Median(our_rates) / 1e6, kPeer,
                                      Median(their_rates) / 1e6, Median(ratios)}};
  for (const auto& [field, unit] :
       {std::pair{"VmRSS:", "bytes/row"}, {"VmHWM:", "bytes/row at peak"}}) {
    PS_ASSIGN_OR_RETURN(const double our_bytes, BytesPerRow(*ours, field));
    PS_ASSIGN_OR_RETURN(const double their_bytes, BytesPerRow(*theirs, field));
    results.push_back({"memory", unit, our_bytes, kPeer, their_bytes, our_bytes / their_bytes});
  }
  return results;
}

}  // namespace parashard
