#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace parashard {

// A column that a Hive-style folder, such as "country=de", gives to the files under it.
struct HiveColumn {
  std::string name;
  std::string value;  // Empty for a null.
  uint32_t height;    // 1 for the file's own folder, 2 for the one above, and so on.
};

// From the nearest folder upwards.
std::vector<HiveColumn> HiveColumnsOf(std::string_view path);

}  // namespace parashard
