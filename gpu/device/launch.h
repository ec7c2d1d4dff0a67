#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "gpu/device/device.h"
#include "gpu/kernels/all.h"

namespace parashard {

// The most items of one body. It keeps sums of two counts within 32 bits.
inline constexpr size_t kMaxItems = INT32_MAX;

// Fails the device unless there are that many at most.
inline bool CheckItems(const Device& device, size_t items) {
  return items <= kMaxItems ||
         device.Check("a step has over 2^31 ids or values. Use smaller batches.");
}

// Bodies of one kernel that do not depend on each other, such as one for each table. Up to
// kMaxBodies take one launch.
template <typename Body>
class Bodies {
 public:
  explicit Bodies(const Device& device) : device_(device) {}

  void Add(size_t items, uint32_t lanes, const Body& body) {
    if (items * lanes == 0 || !CheckItems(device_, items)) return;
    grids_.push_back({static_cast<uint32_t>(items), lanes});
    bodies_.push_back(body);
  }

  void Launch() const {
    for (size_t first = 0; first < bodies_.size() && device_.status().ok(); first += kMaxBodies) {
      device_.CheckLaunch(device_.backend().Launch(Kernels::IndexOf<Body>(), &bodies_[first],
                                                   &grids_[first],
                                                   std::min(kMaxBodies, bodies_.size() - first)));
    }
  }

 private:
  const Device& device_;
  std::vector<Body> bodies_;
  std::vector<Grid> grids_;
};

template <typename Body>
void Launch(const Device& device, size_t items, uint32_t lanes, const Body& body) {
  Bodies<Body> one(device);
  one.Add(items, lanes, body);
  one.Launch();
}

// Views memory of the device that something else owns.
template <typename T>
DeviceArray<T> UnownedArray(const T* values, size_t count) {
  return DeviceArray<T>(Buffer(nullptr, const_cast<T*>(values), count * sizeof(T)));
}

}  // namespace parashard
