#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "communicator/collective/world.h"
#include "gpu/device/device.h"

namespace parashard {

class OperationQueue;

// Collectives over NCCL: the ranks of a host group, for tensors in a device's memory. Starting an
// operation is a use of the device, and follows its work so far. The operation completes when the
// device has done it.
//
// Operations share one order with those of the host group, so all ranks must start the two kinds in
// the same order. A barrier is the host group's, and waits for no device.
class DeviceGroup final : public Group {
 public:
  enum class Checks {
    // The ranks first compare each operation on the host, and all get an error if they disagree.
    kEach,
    // The host is used only to connect. Ranks that disagree may hang or get wrong values, and one's
    // mistake breaks the group for all.
    kNone,
  };

  // `device` must have links. Destroy this before the world.
  DeviceGroup(World& world, Group& host_group, Device device, Checks checks);
  // Fails the operations that have not completed, here and for the ranks that wait in them.
  ~DeviceGroup() override;

 private:
  // The collectives, or the sends from one rank to another.
  struct Stream {
    std::shared_ptr<OperationQueue> queue;
    // Set only on the stream's first rank.
    Buffer connect_info;
    absl::Status why_no_id;
  };

  TaskPtr Launch(Operation operation) override;
  void MakeConnectInfo(Stream& stream);
  TaskPtr StartAgreement(const Operation& operation, const Buffer& connect_info);

  World& world_;
  Group& host_group_;
  const Device device_;
  const Checks checks_;
  std::mutex mutex_;
  std::map<StreamId, Stream> streams_;
};

}  // namespace parashard
