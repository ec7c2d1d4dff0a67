#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace parashard {

// One line of a job's metrics. docs/reports.md lists the events and their figures.
struct MetricsRecord {
  // Leaves out one that is undefined.
  void Set(std::string name, std::optional<double> value) {
    if (value && std::isfinite(*value)) figures.emplace_back(std::move(name), *value);
  }

  std::optional<double> Get(std::string_view name) const {
    for (const auto& [own, value] : figures) {
      if (own == name) return value;
    }
    return std::nullopt;
  }

  std::string event;
  std::string partition;  // Or day.
  std::string reason;     // Why it was skipped, refused or withheld.
  std::optional<bool> published;
  std::vector<std::pair<std::string, double>> figures;
};

}  // namespace parashard
