#include "gpu/key_index.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace parashard {

// There are one or two keys to a bucket.
KeyIndex::KeyIndex(const Device& device, const std::vector<Key>& keys)
    : device_(device),
      shift_(64 - std::max<int>(std::bit_width(keys.size() / 2), 1)),
      keys_(device.Upload(keys)) {
  std::vector<uint32_t> starts((size_t{1} << (64 - shift_)) + 1);
  for (const Key key : keys) ++starts[(Mix(key) >> shift_) + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  bucket_starts_ = device.Upload(starts);
}

absl::StatusOr<Indexes> KeyIndex::Locate(const DeviceArray<Key>& ids,
                                         std::optional<Key> padding) const {
  Indexes indexes = device_.Allocate<uint32_t>(ids.size());
  const kernels::LocateKeys locate{ids.data(),    padding.has_value(),   padding.value_or(0),
                                   keys_.data(),  bucket_starts_.data(), shift_,
                                   indexes.data()};
  PS_ASSIGN_OR_RETURN(const auto fault, FindFault(device_, ids.size(), 1, locate));
  if (!fault) return indexes;
  PS_ASSIGN_OR_RETURN(const std::vector<Key> id, device_.Download(ids.Slice(*fault, 1)));
  return absl::NotFoundError(absl::StrCat("the id ", id[0], " is not among the keys of this pass"));
}

}  // namespace parashard
