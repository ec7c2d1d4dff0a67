#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace parashard {

// One line of metrics.jsonl. docs/reference/reports.md lists the events and their fields.
struct MetricsRecord {
  // Ignores a value that is missing or not finite.
  void Set(std::string name, std::optional<double> value) {
    if (value && std::isfinite(*value)) values.emplace_back(std::move(name), *value);
  }

  std::optional<double> Get(std::string_view name) const {
    for (const auto& [own, value] : values) {
      if (own == name) return value;
    }
    return std::nullopt;
  }

  std::string event;
  std::string partition;  // Or day.
  std::string reason;  // Why the partition was skipped or refused, or the version is unpublished.
  std::optional<bool> published;
  std::vector<std::pair<std::string, double>> values;
};

}  // namespace parashard
