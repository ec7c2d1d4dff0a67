#pragma once

#include <cstdint>
#include <string>

namespace parashard {

// The job file's [checkpoint] section. Folders are absolute, or empty for none.
struct CheckpointSettings {
  std::string dir;
  std::string init_from;
  // 0 turns either off.
  uint64_t every_steps = 0;
  double every_seconds = 300;
  uint32_t keep = 3;
  uint32_t deltas = 0;  // How many deltas follow each base.
};

}  // namespace parashard
