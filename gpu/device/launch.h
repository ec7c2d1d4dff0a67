#pragma once

#include <cstdint>
#include <optional>

#include "gpu/device/device.h"
#include "gpu/kernels/all.h"

namespace parashard {

// The most items of one kernel. It keeps sums of two counts within 32 bits.
inline constexpr size_t kMostItems = INT32_MAX;

template <typename Body>
void Launch(const Device& device, size_t items, uint32_t lanes, const Body& body) {
  if (!device.IsFor(items * lanes)) return;
  if (items > kMostItems) {
    device.Check("a step has over 2^31 ids or values. Use smaller batches.");
    return;
  }
  const Grid grid{static_cast<uint32_t>(items), lanes};
  device.Check(device.backend().Launch(Kernels::IndexOf<Body>(), &body, grid));
}

// Runs a kernel that reports faults, waits for it, and gives the last item that it reported.
template <typename Body>
absl::StatusOr<std::optional<uint32_t>> FindFault(const Device& device, size_t items,
                                                  uint32_t lanes, Body body) {
  const DeviceArray<uint32_t> fault = device.Zeros<uint32_t>(1);
  body.fault = fault.data();
  Launch(device, items, lanes, body);
  PS_ASSIGN_OR_RETURN(const std::vector<uint32_t> found, device.Download(fault));
  return found[0] == 0 ? std::nullopt : std::optional(found[0] - 1);
}

// Views memory of the device that something else owns.
template <typename T>
DeviceArray<T> Borrowed(const T* values, size_t count) {
  return DeviceArray<T>(Buffer(nullptr, const_cast<T*>(values), count * sizeof(T)));
}

}  // namespace parashard
