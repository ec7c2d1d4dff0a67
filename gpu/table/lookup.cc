#include "gpu/table/lookup.h"

#include <utility>

namespace parashard {

Lookup::Lookup(const Device& device, const Feature& feature, const Table& table, Indexes peak)
    : feature_(feature),
      dim_(table.dim),
      faults_(table.faults),
      indexes_(device.Allocate<uint32_t>(feature.bags.ids)),
      bag_of_(device.Allocate<uint32_t>(feature.bags.offsets != nullptr ? feature.bags.ids : 0)),
      peak_(std::move(peak)),
      weights_(device.Allocate<float>(feature.weights != nullptr ? feature.bags.ids : 0)),
      shares_(device.Allocate<float>(feature.is_mean ? feature.bags.count : 0)) {}

absl::StatusOr<std::vector<Lookup>> Lookup::Locate(const Device& device,
                                                   std::span<const Table> tables,
                                                   std::span<const Feature> features) {
  for (const Feature& feature : features) {
    if (feature.bags.count == 0 && feature.bags.ids > 0) {
      return Invalid("offsets must start at 0, never fall, and cover the ", feature.bags.ids,
                     " ids, but there are none");
    }
  }
  const Indexes peaks = device.Allocate<uint32_t>(features.size());
  PS_RETURN_IF_ERROR(device.Recover());
  std::vector<Lookup> lookups;
  lookups.reserve(features.size());
  Bodies<kernels::LocateKeys> bodies(device);
  for (const Feature& feature : features) {
    const Table& table = tables[feature.table];
    lookups.push_back(Lookup(device, feature, table, peaks.Slice(lookups.size(), 1)));
    const Lookup& lookup = lookups.back();
    kernels::LocateKeys body = table.index->Locator();
    body.ids = feature.ids;
    body.id_stride = feature.id_stride;
    body.used = feature.used;
    body.has_padding = feature.padding.has_value();
    body.padding = feature.padding.value_or(0);
    body.bags = feature.bags;
    body.weights = feature.weights;
    body.indexes = lookup.indexes_.data();
    body.bag_of = lookup.bag_of_.data();
    body.kept_weights = lookup.weights_.data();
    body.peak = lookup.peak_.data();
    body.faults = table.faults;
    bodies.Add(feature.bags.ids, 1, body);
  }
  bodies.Launch();
  PS_RETURN_IF_ERROR(device.Recover());
  return lookups;
}

void Lookup::SetRows(const kernels::RowView& rows, std::vector<Buffer> memory) {
  rows_ = rows;
  rows_memory_ = std::move(memory);
}

void Lookup::Pool(const Device& device, std::span<Lookup> lookups) {
  Bodies<kernels::PoolBags> bodies(device);
  for (const Lookup& lookup : lookups) {
    const Feature& feature = lookup.feature_;
    if (feature.pooled == nullptr) continue;
    bodies.Add(feature.bags.count, kernels::QuadsOf(lookup.dim_),
               {lookup.rows_, feature.bags, lookup.weights_.data(), lookup.shares_.data(),
                lookup.dim_, feature.pooled, lookup.faults_});
  }
  bodies.Launch();
  for (Lookup& lookup : lookups) {
    if (lookup.feature_.pooled != nullptr) lookup.SetRows({});
  }
}

absl::Status Lookup::Keep(const Device& device, std::span<Lookup* const> lookups,
                          std::span<const PooledGradients> gradients) {
  Bodies<kernels::KeepGradients> bodies(device);
  std::vector<DeviceArray<kernels::Quad>> kept;
  for (size_t i = 0; i < lookups.size(); ++i) {
    const Lookup& lookup = *lookups[i];
    const size_t bags = lookup.feature_.bags.count;
    const uint32_t quads = kernels::QuadsOf(lookup.dim_);
    kept.push_back(lookup.gradients_ ? *lookup.gradients_
                                     : device.Allocate<kernels::Quad>(bags * quads));
    bodies.Add(
        bags, quads,
        {gradients[i].values, gradients[i].row_stride, gradients[i].column_stride, lookup.dim_,
         lookup.shares_.data(), lookup.has_gradients(), kept[i].data(), lookup.peak_.data()});
  }
  bodies.Launch();
  PS_RETURN_IF_ERROR(device.Recover());
  for (size_t i = 0; i < lookups.size(); ++i) lookups[i]->gradients_ = std::move(kept[i]);
  return absl::OkStatus();
}

absl::Status Lookup::CopyGradients(const Device& device, float* out) const {
  if (!gradients_) return Refused("a gradient is from a backward pass that failed");
  if (const size_t bytes = gradients_->buffer().size(); bytes > 0) {
    device.CheckLaunch(device.backend().Copy(out, gradients_->data(), bytes));
  }
  return device.status();
}

IdList Lookup::TakeGradients(const float* clicks, uint32_t bags_per_click) {
  const DeviceArray<kernels::Quad> gradients = *std::exchange(gradients_, std::nullopt);
  const kernels::Bags& bags = feature_.bags;
  return {.table = feature_.table,
          .indexes = indexes_,
          .terms = {.values = gradients.data(),
                    .bag_size = bags.size,
                    .bag_of = bag_of_.data(),
                    .weights = weights_.data(),
                    .clicks = clicks,
                    .bags_per_click = bags_per_click},
          .term_count = weights_.size() > 0 ? bags.ids : bags.count,
          .peak = peak_.data(),
          .memory = {gradients.buffer(), bag_of_.buffer(), weights_.buffer(), peak_.buffer()}};
}

}  // namespace parashard
