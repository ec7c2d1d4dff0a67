#pragma once

#include <map>
#include <memory>
#include <string>

#include "gpu/device/device.h"
#include "gpu/nccl/links.h"

namespace parashard {

// Host back ends with links to each other, for ranks that share a process. Values move only while
// a link is polled. Batches that NCCL would hang on or garble fail with "misuse", and a call that
// breaks the rules of gpu/nccl/links.h aborts the test. Thread-safe.
class FakeLinks {
 public:
  FakeLinks();

  // Devices are numbered from 0 in the order they are made, and may outlive this.
  Device NewDevice();
  std::unique_ptr<Backend> NewBackend();

  // While a device is stalled, its links neither connect, nor move values, nor end.
  void SetStalled(int device, bool is_stalled);
  // From now on, all calls of its links give this.
  void Fail(int device, std::string failure);

  struct Counts {
    int opened = 0;
    int batches = 0;                          // Started.
    std::map<Transfer::Kind, int> transfers;  // In those batches.
    int closed = 0;
    int aborted = 0;
  };
  Counts counts(int device) const;

  struct SharedState;

 private:
  const std::shared_ptr<SharedState> shared_;
};

}  // namespace parashard
