#include "tools/bench/table/workload.h"

#include <algorithm>
#include <cmath>
#include <iostream>

#include "common/clock.h"

namespace parashard {

Workload::Workload(Draw draw, size_t rows) : draw_(draw), rows_(rows) {
  std::ranges::generate(gradients_, [&] { return random_.Normal(); });
}

absl::StatusOr<Seconds> Workload::Fill(TableSystem& system) {
  std::cerr << "filling a server\n";
  const SteadyClock clock;
  Seconds slowest(0);
  std::vector<Key> keys;
  for (size_t first = 0; first < rows_; first += kKeysPerStep) {
    keys.clear();
    for (size_t i = first; i < std::min(rows_, first + kKeysPerStep); ++i)
      keys.push_back(KeyNumber(i));
    const Seconds start = clock.Now();
    system.Select(keys);
    PS_RETURN_IF_ERROR(system.Pull(std::span(weights_).first(keys.size() * kBenchDim)));
    PS_RETURN_IF_ERROR(system.Push(std::span(gradients_).first(keys.size() * kBenchDim)));
    slowest = std::max(slowest, clock.Now() - start);
  }
  PS_RETURN_IF_ERROR(system.server().AwaitIdle().status());
  return slowest;
}

// Zipf's law with the exponent 1.1, by Devroye's rejection method.
size_t Workload::DrawRank() {
  constexpr double kExcess = 0.1;
  const double first = std::pow(2, kExcess);
  while (true) {
    const double rank = std::floor(std::pow(1 - random_.Uniform(), -1 / kExcess));
    if (rank > rows_) continue;
    const double next = std::pow(1 + 1 / rank, kExcess);
    if (random_.Uniform() * rank * (next - 1) / (first - 1) <= next / first)
      return static_cast<size_t>(rank) - 1;
  }
}

void Workload::DrawKeys(size_t steps) {
  // A prime, so that a key's rank says nothing of when it was filled in.
  constexpr size_t kStride = 7'368'787;
  keys_.resize(steps * kKeysPerStep);
  for (Key& key : keys_) {
    key = KeyNumber(draw_ == Draw::kUniform ? random_.Below(rows_) : DrawRank() * kStride % rows_);
  }
}

absl::Status Workload::Run(TableSystem& system) {
  for (size_t first = 0; first < keys_.size(); first += kKeysPerStep) {
    system.Select(std::span(keys_).subspan(first, kKeysPerStep));
    PS_RETURN_IF_ERROR(system.Pull(weights_));
    PS_RETURN_IF_ERROR(system.Push(gradients_));
  }
  return absl::OkStatus();
}

absl::StatusOr<double> Workload::Measure(TableSystem& system) {
  const SteadyClock clock;
  const Seconds start = clock.Now();
  PS_RETURN_IF_ERROR(Run(system));
  const Seconds time = clock.Now() - start;
  PS_ASSIGN_OR_RETURN(const Seconds afterwards, system.server().AwaitIdle());
  return keys_.size() / (time + afterwards).count() / 1e6;
}

absl::StatusOr<std::vector<double>> Workload::TimePulls(TableSystem& system, size_t pulls,
                                                        size_t keys) {
  DrawKeys(pulls * keys / kKeysPerStep + 1);
  const SteadyClock clock;
  std::vector<double> times;
  for (size_t pull = 0; pull < pulls; ++pull) {
    const Seconds start = clock.Now();
    system.Select(std::span(keys_).subspan(pull * keys, keys));
    PS_RETURN_IF_ERROR(system.Pull(std::span(weights_).first(keys * kBenchDim)));
    times.push_back((clock.Now() - start).count() * 1e6);
  }
  std::ranges::sort(times);
  return times;
}

absl::StatusOr<Rounds> Workload::RunAlternately(TableSystem& ours, TableSystem& theirs,
                                                size_t rounds, size_t steps) {
  Rounds rates;
  for (size_t round = 1; round <= rounds; ++round) {
    DrawKeys(steps);
    PS_ASSIGN_OR_RETURN(rates.ours.emplace_back(), Measure(ours));
    PS_ASSIGN_OR_RETURN(rates.theirs.emplace_back(), Measure(theirs));
    std::cerr << "round " << round << " of " << rounds << ": " << rates.ours.back() << " against "
              << rates.theirs.back() << '\n';
  }
  return rates;
}

absl::Status Workload::CheckSameRows(TableSystem& ours, TableSystem& theirs, double fraction,
                                     float tolerance) {
  const auto keys = std::span(keys_).first(kKeysPerStep);
  std::vector<float> expected(weights_.size());
  ours.Select(keys);
  theirs.Select(keys);
  PS_RETURN_IF_ERROR(ours.Pull(weights_));
  PS_RETURN_IF_ERROR(theirs.Pull(expected));
  size_t equal = 0;
  for (size_t i = 0; i < expected.size(); ++i)
    equal += std::abs(weights_[i] - expected[i]) <= tolerance ? 1 : 0;
  if (equal >= expected.size() * fraction) return absl::OkStatus();
  return absl::DataLossError("the two servers ended with different rows");
}

}  // namespace parashard
