#include "gpu/table/key_index.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

namespace parashard {

// There are four to eight keys to a bucket, about a cache line. So the buckets of tens of millions
// of keys stay in a GPU's cache.
KeyIndex::KeyIndex(const Device& device, const std::vector<Key>& keys, DeviceArray<Key> uploaded)
    : shift_(64 - std::max<int>(std::bit_width(keys.size() / 8), 1)), keys_(std::move(uploaded)) {
  std::vector<uint32_t> starts((size_t{1} << (64 - shift_)) + 1);
  for (const Key key : keys) ++starts[(Mix(key) >> shift_) + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  bucket_starts_ = device.Upload(starts);
}

}  // namespace parashard
