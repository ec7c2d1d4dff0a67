#pragma once

#include <vector>

#include "gpu/pass/pass_rows.h"
#include "gpu/ranks/round.h"
#include "gpu/table/grouping.h"

namespace parashard {

// The deduplicated rows of a trainer's ids in each sparse table, ordered by owner. The arrays are
// allocated for the worst case, so the host need not wait for the count first.
struct DistinctRows {
  enum class Purpose {
    kLookup,  // Gives `places`. The lists' terms must be their ids.
    kStep,    // Gives `sums`, and reports those that a server would refuse.
  };

  // `grouping` is sorted, and for a step has its blocks summed. This waits for the device.
  static absl::StatusOr<DistinctRows> Find(const PassRanks& ranks, const PassRows& rows,
                                           Grouping& grouping, Purpose purpose);

  // For a single trainer, these two are empty.
  OwnerCounts counts;
  std::vector<Indexes> at_owners;  // Each row's index at its owner.

  std::vector<Indexes> places;  // For each id, its row's place in the list.
  std::vector<DeviceArray<kernels::Quad>> sums;
};

}  // namespace parashard
