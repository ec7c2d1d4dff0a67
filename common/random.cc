#include "common/random.h"

#include <random>

namespace parashard {

uint64_t UniqueId() {
  std::random_device device;
  return (uint64_t{device()} << 32 | device()) | 1;
}

}  // namespace parashard
