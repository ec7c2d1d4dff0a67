#pragma once

#include <cmath>
#include <deque>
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

// With its line end.
std::string ToLine(const MetricsRecord& record);
// Returns nothing for a line that is torn.
std::optional<MetricsRecord> FromLine(std::string_view line);

using Records = std::deque<MetricsRecord>;

// Those of `event` that led to the model as it is: a rollback abandons some.
std::vector<const MetricsRecord*> LineOf(const Records& records, std::string_view event);
// These two return null if there is none.
const MetricsRecord* LastOf(const Records& records, std::string_view event);
const MetricsRecord* BestValidation(const Records& records);

// What a report says of its job, beside the metrics. It is stored as job.json.
struct JobSummary {
  std::string ToJson() const;
  // Only the facts. Those that cannot be read are left out.
  static JobSummary FromJson(std::string_view text);

  std::string title;
  std::vector<std::pair<std::string, std::string>> facts;
};

}  // namespace parashard
