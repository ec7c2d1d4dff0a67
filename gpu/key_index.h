#pragma once

#include <optional>
#include <vector>

#include "gpu/row_sums.h"

namespace parashard {

// Finds ids among a pass's keys, on the device.
class KeyIndex {
 public:
  // `keys` are distinct, by ascending hash.
  KeyIndex(const Device& device, const std::vector<Key>& keys);

  // Each id's index, or kNoIndex for the padding. An id that is no key is a NotFound error.
  absl::StatusOr<Indexes> Locate(const DeviceArray<Key>& ids, std::optional<Key> padding) const;

  const DeviceArray<Key>& keys() const { return keys_; }

 private:
  Device device_;
  int shift_;
  DeviceArray<Key> keys_;
  Indexes bucket_starts_;
};

}  // namespace parashard
