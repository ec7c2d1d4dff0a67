#include "gpu/bags.h"

namespace parashard {
namespace {

absl::Status CheckBounds(const Device& device, const Bags::Shape& shape, uint32_t ids) {
  const kernels::CheckBounds check{shape.bounds, static_cast<uint32_t>(shape.count), ids};
  PS_ASSIGN_OR_RETURN(const auto fault, FindFault(device, shape.count, 1, check));
  if (!fault && (shape.count > 0 || ids == 0)) return absl::OkStatus();
  return Invalid("offsets must start at 0, never fall, and cover the ", ids,
                 " ids, unlike those of bag ", fault.value_or(0));
}

}  // namespace

absl::StatusOr<Bags> Bags::Of(const Device& device, const Indexes& indexes, const Shape& shape) {
  Bags bags(device, shape);
  const size_t ids = indexes.size();
  if (shape.bounds == nullptr) return bags;
  if (!shape.is_sound) PS_RETURN_IF_ERROR(CheckBounds(device, shape, ids));
  bags.bag_of_ = device.Allocate<uint32_t>(ids);
  if (shape.is_mean || shape.weights != nullptr) bags.weights_ = device.Allocate<float>(ids);
  if (shape.weights != nullptr) device.Copy(Borrowed(shape.weights, ids), bags.weights_);
  Launch(device, shape.count, 1,
         kernels::DescribeBags{shape.bounds, indexes.data(), bags.bag_of_.data(),
                               shape.is_mean ? bags.weights_.data() : nullptr});
  return bags;
}

void Bags::Pool(const kernels::RowView& rows, uint32_t dim, float* pooled) const {
  Launch(device_, shape_.count, kernels::QuadsOf(dim),
         kernels::PoolBags{rows, dim, shape_.bounds, weights_.data(), pooled});
}

}  // namespace parashard
