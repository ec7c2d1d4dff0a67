#include "gpu/cached_table.h"

#include <limits>
#include <utility>

#include "common/text.h"
#include "table/row_initializer.h"
#include "table/values.h"

namespace parashard {

CachedTable::CachedTable(const Device& device, TableSpec spec, const std::vector<Key>& keys)
    : device_(device),
      spec_(std::move(spec)),
      seed_(RowInitializer(spec_).table_seed()),
      keys_(device.Upload(keys)),
      rows_(device.Allocate<float>(keys.size() * stride())) {}

void CachedTable::Gather(const Indexes& indexes, Missing missing,
                         const DeviceArray<float>& weights) const {
  Launch(
      device_, indexes.size(), kernels::QuadsOf(spec_.dim),
      kernels::GatherWeights{View(indexes), spec_.dim, missing == Missing::kZeros, weights.data()});
}

void CachedTable::Step(const RowSums& sums, float scale, double lr) {
  spec_.optimizer.lr = lr;
  const size_t count = sums.indexes.size();
  const auto steps = device_.Allocate<kernels::RowStep>(count);
  const kernels::Update update{
      rows_.data(),        stride(),         spec_.dim, spec_.optimizer.Constants(),
      sums.indexes.data(), sums.sums.data(), scale,     steps.data()};
  Launch(device_, count, 1, kernels::BeginRowSteps{update, spec_.admission, seed_, keys_.data()});
  Launch(device_, count, kernels::QuadsOf(spec_.dim), kernels::StepColumns{update});
}

// A whole row has the shape of a sum of all its values.
absl::Status CachedTable::CheckRows() const {
  const kernels::CheckSums check{rows_.data(), static_cast<uint32_t>(spec_.row_size()),
                                 std::numeric_limits<float>::max(), /*are_rows=*/true};
  PS_ASSIGN_OR_RETURN(const auto fault,
                      FindFault(device_, size(), kernels::QuadsOf(stride()), check));
  if (!fault) return absl::OkStatus();
  PS_ASSIGN_OR_RETURN(const std::vector<Key> key, device_.Download(keys_.Slice(*fault, 1)));
  return Invalid("table ", Quoted(spec_.name), ": the row of key ", key[0], " is no longer finite");
}

absl::Status CheckSums(const Device& device, const TableSpec& spec, const DeviceArray<Key>& keys,
                       const RowSums& sums) {
  const uint32_t size = kernels::SumSize(spec.dim);
  const kernels::CheckSums check{sums.sums.data(), spec.dim,
                                 LargestValue(spec, ValueKind::kGradients)};
  PS_ASSIGN_OR_RETURN(const auto fault,
                      FindFault(device, sums.indexes.size(), kernels::QuadsOf(size), check));
  if (!fault) return absl::OkStatus();
  PS_ASSIGN_OR_RETURN(const auto index, device.Download(sums.indexes.Slice(*fault, 1)));
  PS_ASSIGN_OR_RETURN(const auto key, device.Download(keys.Slice(index[0], 1)));
  PS_ASSIGN_OR_RETURN(const auto sum,
                      device.Download(sums.sums.Slice(size_t{*fault} * size, size)));
  PS_RETURN_IF_ERROR(CheckValues(spec, ValueKind::kGradients, key, std::span(sum).first(spec.dim)));
  const Counts counts{sum[size - 4], sum[size - 3]};
  return CheckCounts(spec, key, {&counts, 1});
}

}  // namespace parashard
