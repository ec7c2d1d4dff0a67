#include "worker/data/windows.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "common/os/memory_limit.h"
#include "communicator/transport/endpoint.h"
#include "worker/context/gather.h"

namespace parashard {

absl::StatusOr<uint64_t> AgreeOnDataRoom(Membership& membership) {
  // Servers may take half of the memory, and a trainer holds two sets of files at a time.
  constexpr uint64_t kParts = 5;
  struct Place {
    uint64_t host, memory;
  };
  PS_ASSIGN_OR_RETURN(const std::vector<Place> places,
                      GatherFigures(membership, "measure their memory",
                                    Place{HashBytes(HostName()), MemoryLimit()}));
  std::map<uint64_t, uint64_t> trainers_on;
  for (const Place& place : places) ++trainers_on[place.host];
  uint64_t room = UINT64_MAX;
  for (const Place& place : places)
    room = std::min(room, place.memory / kParts / trainers_on[place.host]);
  return room;
}

// One is trained on, the next is read meanwhile, and a global shuffle makes a third.
uint64_t WindowIn(uint64_t room) { return room / 3; }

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
