#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "gpu/ranks/pass_ranks.h"
#include "table/on_missing.h"

namespace parashard {

// How many rows of each table a trainer names at each owner: [table][owner].
using OwnerCounts = std::vector<PassRanks::Numbers>;

// What one trainer wants in a round.
struct RoundRequest {
  enum class Intent : uint64_t { kLookup, kServeLookups, kStep, kEnd, kLacksMemory };

  Intent intent;
  OnMissing missing = OnMissing::kInitialValue;
  uint64_t samples = 0;
  bool can_repeat = false;    // Whether it could compute its step once more.
  std::vector<double> rates;  // One for each table.
  OwnerCounts counts;
};

// The rows that one trainer sends and gets in an exchange: [table][the other trainer].
struct RowTraffic {
  OwnerCounts as_requester;
  OwnerCounts as_owner;
};

// One round of a GPU pass's lockstep protocol: an all-gather, on the host, of what each trainer
// wants. From it each trainer knows the sizes of the all-to-all that follows.
class Round {
 public:
  // All trainers call this, with as many tables.
  static absl::StatusOr<Round> Hold(PassRanks& ranks, const RoundRequest& own,
                                    const Interrupt& interrupt);

  const std::vector<RoundRequest>& calls() const { return calls_; }
  // The first trainer that has this intent.
  std::optional<size_t> Find(RoundRequest::Intent intent) const;
  // Of the calls that have this intent and `missing`. Nothing if they name no row.
  std::optional<RowTraffic> TrafficOf(RoundRequest::Intent intent,
                                      OnMissing missing = OnMissing::kInitialValue) const;

 private:
  explicit Round(uint32_t rank) : rank_(rank) {}

  uint32_t rank_;
  std::vector<RoundRequest> calls_;
};

}  // namespace parashard
