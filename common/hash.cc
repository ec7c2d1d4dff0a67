#include "common/hash.h"

#include <xxhash.h>

#include "absl/strings/ascii.h"

namespace parashard {

uint64_t HashBytes(std::string_view bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

FeatureHasher::FeatureHasher(std::string_view name_space)
    : seed_(HashBytes(absl::AsciiStrToLower(name_space))), is_empty_(name_space.empty()) {}

}  // namespace parashard
