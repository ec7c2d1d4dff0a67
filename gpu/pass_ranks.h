#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "communicator/collective/world.h"
#include "gpu/device/device.h"

namespace parashard {

// A trainer's device, and its ways to those of the others. All trainers make the same calls. For
// one that is alone, they cost nothing. Not thread-safe.
class PassRanks {
 public:
  using Numbers = std::vector<uint64_t>;

  // `world`, which is null for a trainer that is alone, must outlive this.
  static absl::StatusOr<std::unique_ptr<PassRanks>> Join(Device device, World* world,
                                                         const Interrupt& interrupt);

  const Device& device() const { return device_; }
  uint32_t rank() const { return world_ != nullptr ? world_->all().rank() : 0; }
  uint32_t count() const { return world_ != nullptr ? world_->all().ranks().size() : 1; }

  // Every trainer's numbers, of which all have as many.
  absl::StatusOr<std::vector<Numbers>> Gather(const Numbers& own, const Interrupt& interrupt);
  // Waits for all, and fails on all if it does on one.
  absl::Status Agree(const absl::Status& own, const Interrupt& interrupt);
  // Gives each trainer its list, and gets one from each.
  absl::StatusOr<std::vector<Numbers>> Swap(std::vector<Numbers> lists, const Interrupt& interrupt);

  // The same on the devices, in runs of `width` values. `sent` is cut by `sent_counts`.
  template <typename T>
  absl::StatusOr<DeviceArray<T>> Swap(const DeviceArray<T>& sent, const Numbers& sent_counts,
                                      const Numbers& received_counts, size_t width,
                                      const Interrupt& interrupt) {
    PS_ASSIGN_OR_RETURN(Buffer received, SwapBytes(sent.buffer(), sent_counts, received_counts,
                                                   width * sizeof(T), interrupt));
    return DeviceArray<T>(std::move(received));
  }
  // In place.
  absl::Status Sum(const DeviceArray<float>& values, const Interrupt& interrupt);

  // For a trainer that can no longer keep step: the others get an error instead of waiting.
  void Abort(const absl::Status& reason);

 private:
  PassRanks(Device device, World* world) : device_(std::move(device)), world_(world) {}

  Group& devices() const { return device_group_ != nullptr ? *device_group_ : world_->all(); }
  absl::StatusOr<Buffer> SwapBytes(const Buffer& sent, const Numbers& sent_counts,
                                   const Numbers& received_counts, size_t run_bytes,
                                   const Interrupt& interrupt);

  const Device device_;
  World* const world_;
  std::unique_ptr<Group> device_group_;  // Null if the devices' memory is the hosts'.
};

}  // namespace parashard
