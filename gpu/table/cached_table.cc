#include "gpu/table/cached_table.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <utility>

#include "table/row_initializer.h"

namespace parashard {
namespace {

template <OptimizerKind kKind>
void LaunchKind(const Device& device, std::span<const kernels::Update> updates) {
  Bodies<kernels::UpdateRows<kKind>> bodies(device);
  for (const kernels::Update& update : updates) {
    if (update.rule.kind == kKind) bodies.Add(update.runs.count, update.lanes, {update});
  }
  bodies.Launch();
}

}  // namespace

kernels::RowLayout LayoutOf(const TableSpec& spec) {
  const uint32_t vectors = kernels::VectorsOf(spec.optimizer.kind);
  return {spec.dim, vectors, static_cast<uint32_t>(spec.row_size()) - vectors * spec.dim};
}

CachedTable::CachedTable(Device device, TableSpec spec, SharedKeys keys)
    : device_(std::move(device)),
      spec_(std::move(spec)),
      seed_(RowInitializer(spec_).table_seed()),
      keys_(std::move(keys)),
      uploaded_keys_(device_.Upload(*keys_)),
      values_(device_.Allocate<kernels::Quad>(size() * LayoutOf(spec_).stride())),
      tails_(device_.Allocate<kernels::Quad>(size())) {}

void CachedTable::Import(const DeviceArray<float>& whole, const Indexes& indexes) const {
  Launch(device_, indexes.size(), 4 * (LayoutOf(spec_).stride() + 1),
         kernels::ImportRows{whole.data(), indexes.data(), rows()});
}

void CachedTable::Export(const Indexes& indexes, const DeviceArray<float>& whole) const {
  Launch(device_, indexes.size(), whole_row_size(),
         kernels::ExportRows{rows(), indexes.data(), whole.data()});
}

void CachedTable::CheckRows(kernels::Faults* faults) const {
  Launch(device_, size(), LayoutOf(spec_).stride() + 1, kernels::CheckRows{rows(), faults});
}

kernels::RowView CachedTable::View(const Indexes& indexes, OnMissing missing) const {
  return {values_.data(), LayoutOf(spec_).stride(), indexes.data(),
          missing == OnMissing::kZeros ? tails_.data() : nullptr};
}

kernels::Update CachedTable::Update(const kernels::Runs& runs, float scale, double lr) const {
  Optimizer optimizer = spec_.optimizer;
  optimizer.lr = lr;
  return {.runs = runs,
          .rows = rows(),
          .lanes = std::min(std::bit_ceil(runs.quads), kernels::kMostCooperatingLanes),
          .rule = optimizer.Constants(),
          .scale = scale,
          .rounding_seed = device_.NextSeed(),
          .admission = spec_.admission,
          .table_seed = seed_,
          .keys = uploaded_keys_.data()};
}

void LaunchUpdates(const Device& device, std::span<const kernels::Update> updates) {
  [&]<size_t... kKinds>(std::index_sequence<kKinds...>) {
    (LaunchKind<static_cast<OptimizerKind>(kKinds)>(device, updates), ...);
  }(std::make_index_sequence<std::size(kOptimizerNames)>());
}

}  // namespace parashard
