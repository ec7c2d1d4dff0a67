#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "common/status.h"

namespace parashard {

// A value of a job file, and where it was written.
struct Value {
  using List = std::vector<Value>;
  using Table = std::map<std::string, Value, std::less<>>;

  // Parses a TOML document. `name` starts each value's location.
  static absl::StatusOr<Value> ParseToml(std::string_view text, const std::string& name);

  // Applies "KEY=VALUE" to this document. A VALUE that is not TOML is taken as a string.
  absl::Status Override(std::string_view assignment);

  // Much as TOML writes it.
  std::string ToString() const;

  std::variant<Table, List, std::string, int64_t, double, bool> data;
  std::string location;  // "job.toml:12", or "--set".
  std::string typed;     // For a bare value of --set: as it was typed, should a string be wanted.
};

}  // namespace parashard
