#pragma once

#include <cstdint>
#include <cstdlib>
#include <functional>
#include <string>
#include <string_view>

#include "common/status.h"

namespace parashard {

// Looks up an environment variable. An unset one gives "".
using Variables = std::function<std::string(const std::string& name)>;

inline std::string ProcessVariable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value == nullptr ? "" : value;
}

// An error names the variable, and says that it gives `meaning`.
absl::StatusOr<std::string> Required(const Variables& variables, const std::string& name,
                                     std::string_view meaning);
absl::StatusOr<uint32_t> RequiredNumber(const Variables& variables, const std::string& name,
                                        std::string_view meaning, uint32_t low, uint32_t high);

}  // namespace parashard
