#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace parashard {

struct TrainFlags {
  std::string job;
  std::optional<uint32_t> server_count;
  std::optional<uint32_t> trainer_count;
  std::vector<std::string> overrides;
  bool resume = false;
  bool json = false;
  bool ignores_engine = false;
};

}  // namespace parashard
