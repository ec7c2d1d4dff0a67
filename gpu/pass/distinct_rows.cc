#include "gpu/pass/distinct_rows.h"

#include <algorithm>
#include <numeric>

#include "table/values.h"

namespace parashard {

absl::StatusOr<DistinctRows> DistinctRows::Find(const PassRanks& ranks, const PassRows& rows,
                                                Grouping& grouping, Purpose purpose) {
  const Device& device = ranks.device();
  const uint32_t owners = ranks.count() > 1 ? ranks.count() : 0;
  grouping.NumberRuns();
  PS_RETURN_IF_ERROR(device.Recover());

  DistinctRows found;
  Bodies<kernels::ListRuns> lists(device);
  Bodies<kernels::CountRuns> counts(device);
  Bodies<kernels::SumRuns> sums(device);
  for (size_t table = 0; table < rows.sparse.size(); ++table) {
    const ShardedTable& sharded = rows.sparse[table];
    const kernels::Runs& runs = grouping.runs(table);
    const kernels::RunNumbers numbers = grouping.run_numbers(table);
    const size_t most = std::min(runs.count, runs.row_count);
    const bool is_step = purpose == Purpose::kStep;
    found.places.push_back(device.Allocate<uint32_t>(is_step ? 0 : runs.count));
    found.sums.push_back(device.Allocate<kernels::Quad>(is_step ? most * (runs.quads + 1) : 0));
    if (is_step) {
      sums.Add(runs.count, runs.quads,
               {runs, numbers, LargestValue(sharded.owned.spec(), ValueKind::kGradients),
                found.sums[table].data(), rows.faults.data() + table});
    }
    if (owners == 0) continue;
    found.at_owners.push_back(device.Allocate<uint32_t>(most));
    lists.Add(runs.count, 1,
              {runs, numbers, sharded.at_owner.data(), found.at_owners[table].data(),
               found.places[table].data()});
    counts.Add(
        runs.count > 0 ? owners : 0, 1,
        {runs, numbers, sharded.owner_ends.data(), rows.owner_counts.data() + table * owners});
  }
  lists.Launch();
  counts.Launch();
  sums.Launch();
  device.Wait().IgnoreError();
  PS_RETURN_IF_ERROR(device.Recover());

  for (size_t table = 0; owners > 0 && table < rows.sparse.size(); ++table) {
    PassRanks::Numbers& by_owner = found.counts.emplace_back(owners);
    if (grouping.runs(table).count == 0) continue;
    const uint32_t* ends = rows.owner_counts.data() + table * owners;
    std::adjacent_difference(ends, ends + owners, by_owner.begin());
  }
  return found;
}

}  // namespace parashard
