#pragma once

#include <cstdlib>
#include <functional>
#include <string>

namespace parashard {

// Looks up an environment variable. An unset one gives "".
using Variables = std::function<std::string(const std::string& name)>;

inline std::string ProcessVariable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value == nullptr ? "" : value;
}

}  // namespace parashard
