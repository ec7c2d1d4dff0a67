#pragma once

#include <cstdint>

#include "gpu/row_sums.h"

namespace parashard {

// How one call of a layer pools its ids.
class Bags {
 public:
  struct Shape {
    size_t count;
    const int64_t* bounds = nullptr;  // Where each starts, and the end. Null if each id is a bag.
    const float* weights = nullptr;   // For each id. Null for ones.
    bool is_mean = false;             // It leaves out the padding, and takes no weights.
    bool is_sound = false;            // The bounds need no check.
  };

  // Checks the bounds. Keeps none of the shape's memory beyond Pool.
  static absl::StatusOr<Bags> Of(const Device& device, const Indexes& indexes, const Shape& shape);

  // Writes [bags, dim].
  void Pool(const kernels::RowView& rows, uint32_t dim, float* pooled) const;

  // `gradients` are by what Pool wrote. `clicks` may be null, and has one for that many bags.
  kernels::Terms TermsOf(const float* gradients, uint32_t dim, const float* clicks,
                         uint32_t bags_per_click) const {
    return {gradients, dim, false, bag_of_.data(), weights_.data(), clicks, bags_per_click};
  }

 private:
  Bags(Device device, const Shape& shape) : device_(std::move(device)), shape_(shape) {}

  Device device_;
  Shape shape_;
  Indexes bag_of_;
  DeviceArray<float> weights_;
};

}  // namespace parashard
