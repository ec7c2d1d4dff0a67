#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "communicator/collective/world.h"
#include "gpu/device/device.h"

namespace parashard {

// The collectives of a GPU pass: a trainer's device, and its connections to the other trainers and
// their devices. All trainers make the same calls. For a single trainer, they cost nothing. Not
// thread-safe.
class PassRanks {
 public:
  using Numbers = std::vector<uint64_t>;

  // `world`, which is null for a trainer that is alone, must outlive this.
  static absl::StatusOr<std::unique_ptr<PassRanks>> Join(Device device, World* world,
                                                         const Interrupt& interrupt);

  const Device& device() const { return device_; }
  uint32_t rank() const { return world_ != nullptr ? world_->all().rank() : 0; }
  uint32_t count() const { return world_ != nullptr ? world_->all().ranks().size() : 1; }

  // An all-gather on the host. All trainers must give the same count of numbers.
  absl::StatusOr<std::vector<Numbers>> Gather(const Numbers& own, const Interrupt& interrupt);
  // Waits for all, and fails on all if it does on one.
  absl::Status Agree(const absl::Status& own, const Interrupt& interrupt);
  // Recovers the device. If any trainer's has lacked memory, all get a ResourceExhausted error.
  absl::Status AgreeOnMemory(const Interrupt& interrupt) {
    return Agree(device_.Recover(), interrupt);
  }
  // An all-to-all on the host: sends each trainer its list, and returns one from each.
  absl::StatusOr<std::vector<Numbers>> Swap(std::vector<Numbers> lists, const Interrupt& interrupt);

  // An all-to-all between the devices, after their work so far. Each buffer is split by its sizes,
  // in bytes. It needs several trainers.
  TaskPtr StartAllToAll(const Buffer& sent, const Numbers& sent_sizes, const Buffer& received,
                        const Numbers& received_sizes);
  // An all-reduce on the devices, in place.
  absl::Status Sum(const DeviceArray<float>& values, const Interrupt& interrupt);

  // For a trainer that can no longer keep step: the others get an error instead of waiting.
  void Abort(const absl::Status& reason);

 private:
  PassRanks(Device device, World* world) : device_(std::move(device)), world_(world) {}

  Group& devices() const { return device_group_ != nullptr ? *device_group_ : world_->all(); }

  const Device device_;
  World* const world_;
  std::unique_ptr<Group> device_group_;  // Null if the devices' memory is the hosts'.
};

}  // namespace parashard
