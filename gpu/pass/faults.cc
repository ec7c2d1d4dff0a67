#include "gpu/pass/faults.h"

#include <utility>

#include "absl/strings/cord.h"
#include "common/text.h"
#include "table/values.h"

namespace parashard {
namespace {

using kernels::Pair;

absl::Status ExplainSum(const Device& device, const ShardedTable& table,
                        const DeviceArray<kernels::Quad>& sums, Pair fault) {
  const TableSpec& spec = table.owned.spec();
  const size_t quads = kernels::SumQuads(spec.dim);
  PS_ASSIGN_OR_RETURN(const auto key, device.Download(table.index.keys().Slice(fault.second, 1)));
  const DeviceArray<float> floats(sums.Slice(fault.first * quads, quads).buffer());
  PS_ASSIGN_OR_RETURN(const std::vector<float> sum, device.Download(floats));
  PS_RETURN_IF_ERROR(CheckValues(spec, ValueKind::kGradients, key, std::span(sum).first(spec.dim)));
  const Counts counts{sum[sum.size() - 4], sum[sum.size() - 3]};
  return CheckCounts(spec, key, {&counts, 1});
}

}  // namespace

absl::Status TakeUnknownIds(const PassRows& rows) {
  absl::Status status;
  for (size_t table = 0; table < rows.sparse.size(); ++table) {
    kernels::Faults& faults = rows.faults.data()[table];
    if (std::exchange(faults.has_unknown_id, 0) == 0) continue;
    const std::string& name = rows.sparse[table].owned.spec().name;
    absl::Status error =
        absl::NotFoundError(absl::StrCat("table ", Quoted(name), ": the id ", faults.unknown_id,
                                         " is not among the keys of this pass"));
    error.SetPayload("parashard/table", absl::Cord(name));  // Python adds the table's slots.
    status.Update(error);
  }
  return status;
}

absl::Status TakeLookupFaults(const PassRows& rows) {
  absl::Status status = TakeUnknownIds(rows);
  for (size_t table = 0; table < rows.sparse.size(); ++table) {
    const uint64_t bag = std::exchange(rows.faults.data()[table].bad_bag, 0);
    if (bag == 0) continue;
    status.Update(Invalid("table ", Quoted(rows.sparse[table].owned.spec().name),
                          ": offsets must start at 0, never fall, and cover the ",
                          Pair::Of(bag).second, " ids, unlike those of bag ", Pair::Of(bag).first));
  }
  return status;
}

bool TakeMayOverflow(const PassRows& rows) {
  bool may_overflow = false;
  for (kernels::Faults& faults : rows.faults.buffer().As<kernels::Faults>()) {
    may_overflow |= std::exchange(faults.may_overflow, 0) != 0;
  }
  return may_overflow;
}

absl::Status TakeSumFaults(const Device& device, const PassRows& rows,
                           std::span<const DeviceArray<kernels::Quad>> sums) {
  absl::Status status;
  for (size_t table = 0; table < rows.sparse.size(); ++table) {
    const uint64_t fault = std::exchange(rows.faults.data()[table].bad_sum, 0);
    if (fault == 0 || !status.ok()) continue;
    status = ExplainSum(device, rows.sparse[table], sums[table], Pair::Of(fault));
  }
  return status;
}

}  // namespace parashard
