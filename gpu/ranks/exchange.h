#pragma once

#include <vector>

#include "gpu/device/launch.h"
#include "gpu/ranks/pass_ranks.h"

namespace parashard {

// One all-to-all between the trainers' devices, for any number of arrays. Each pair of trainers has
// one message. The constructor does all allocations, and the arrays are read only by Start.
class Exchange {
 public:
  using Numbers = PassRanks::Numbers;

  // Entries of `entry_bytes`, a multiple of four. `sent` has those for each trainer in turn.
  struct Array {
    Buffer sent;
    Numbers sent_counts;
    Numbers received_counts;
    size_t entry_bytes;
  };

  Exchange(PassRanks& ranks, std::vector<Array> arrays);

  // All trainers call these in turn. The device may do other work between them.
  absl::Status Start();
  absl::Status Finish(const Interrupt& interrupt);

  // Where an array's entries from each trainer in turn will be.
  template <typename T>
  DeviceArray<T> received(size_t array) const {
    return DeviceArray<T>(received_[array]);
  }

 private:
  // The messages of one direction, and the copies between them and the arrays.
  struct Messages {
    Buffer memory;
    Numbers sizes;
    DeviceArray<kernels::CopyRanges::Range> ranges;
    size_t chunks = 0;
  };
  enum class Direction { kOut, kIn };

  Messages Arrange(Direction direction) const;
  void Copy(const Messages& messages) const;

  PassRanks& ranks_;
  std::vector<Array> arrays_;
  std::vector<Buffer> received_;
  Messages out_, in_;
  TaskPtr task_;
};

}  // namespace parashard
