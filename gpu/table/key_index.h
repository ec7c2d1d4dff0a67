#pragma once

#include <vector>

#include "gpu/device/launch.h"

namespace parashard {

// A read-only hash index on the device, from the keys of a pass to their row indexes.
class KeyIndex {
 public:
  // `keys` are distinct, by ascending hash. `uploaded` has them too.
  KeyIndex(const Device& device, const std::vector<Key>& keys, DeviceArray<Key> uploaded);

  // A kernel's body with the fields that describe the keys.
  kernels::LocateKeys Locator() const {
    return {.keys = keys_.data(), .bucket_starts = bucket_starts_.data(), .shift = shift_};
  }

  const DeviceArray<Key>& keys() const { return keys_; }

 private:
  int shift_;
  DeviceArray<Key> keys_;
  Indexes bucket_starts_;
};

}  // namespace parashard
