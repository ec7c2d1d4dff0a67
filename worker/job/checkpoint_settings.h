#pragma once

#include <cstdint>
#include <string>

namespace parashard {

// Folders are absolute, or empty for none.
struct CheckpointSettings {
  std::string dir;
  std::string init_from;
  uint64_t every_steps = 0;  // 0 saves only at the end.
  uint32_t keep = 3;
  uint32_t deltas = 0;  // How many follow each base.
};

}  // namespace parashard
