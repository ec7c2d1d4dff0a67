#include "worker/data/windows.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "common/os/memory_limit.h"
#include "communicator/transport/endpoint.h"
#include "worker/context/gather.h"

namespace parashard {

absl::StatusOr<uint64_t> AgreeOnDataBudget(Membership& membership) {
  // Servers may take half of the memory, and a trainer holds two sets of files at a time.
  constexpr uint64_t kParts = 5;
  struct Trainer {
    uint64_t host, memory;
  };
  PS_ASSIGN_OR_RETURN(
      const std::vector<Trainer> trainers,
      GatherOne(membership, "measure their memory", Trainer{HashBytes(HostName()), MemoryLimit()}));
  std::map<uint64_t, uint64_t> trainers_on;
  for (const Trainer& trainer : trainers) ++trainers_on[trainer.host];
  uint64_t budget = UINT64_MAX;
  for (const Trainer& trainer : trainers)
    budget = std::min(budget, trainer.memory / kParts / trainers_on[trainer.host]);
  return budget;
}

// One is trained on, the next is read meanwhile, and a global shuffle makes a third.
uint64_t WindowBytesFor(uint64_t budget) { return budget / 3; }

bool AreFarApart(Loss loss, const LabelMoments& one, const LabelMoments& other) {
  constexpr double kStandardErrors = 8;
  constexpr double kOddsRatio = 4;
  if (one.weight == 0 || other.weight == 0) return false;
  LabelMoments both = one;
  both.Merge(other);
  const double distance = std::abs(one.mean - other.mean);
  const double error = std::sqrt(both.squares / both.weight * (1 / one.count + 1 / other.count));
  if (distance <= kStandardErrors * error) return false;
  if (loss == Loss::kSquared)
    return distance > std::sqrt((one.squares + other.squares) / both.weight);
  const auto [low, high] = std::minmax(one.mean, other.mean);
  return high * (1 - low) > kOddsRatio * low * (1 - high);
}

}  // namespace parashard
