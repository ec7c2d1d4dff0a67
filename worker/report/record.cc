#include "worker/report/record.h"

#include "common/json.h"
#include "nlohmann/json.hpp"

namespace parashard {

using Json = nlohmann::ordered_json;

std::string ToLine(const MetricsRecord& record) {
  Json json = {{"event", record.event}};
  if (!record.partition.empty()) json["partition"] = record.partition;
  for (const auto& [name, value] : record.values) {
    const bool is_whole = value == std::floor(value) && std::abs(value) < 1e15;
    json[name] = is_whole ? Json(std::llround(value)) : Json(value);
  }
  if (record.published) json["published"] = *record.published;
  if (!record.reason.empty()) json["reason"] = record.reason;
  return JsonText(json) + "\n";
}

std::optional<MetricsRecord> FromLine(std::string_view line) {
  // A record is flat, and copying a value that is nested deeply would overflow the stack.
  const auto is_flat = [](int depth, Json::parse_event_t, const Json&) { return depth <= 1; };
  const Json json = Json::parse(line, is_flat, /*allow_exceptions=*/false);
  if (!json.is_object()) return std::nullopt;
  MetricsRecord record;
  for (const auto& [name, value] : json.items()) {
    if (value.is_number()) record.Set(name, value.get<double>());
    if (value.is_boolean() && name == "published") record.published = value.get<bool>();
    for (const auto& [key, text] : {std::pair{"event", &record.event},
                                    {"partition", &record.partition},
                                    {"reason", &record.reason}}) {
      if (value.is_string() && name == key) *text = value.get<std::string>();
    }
  }
  return record;
}

std::vector<const MetricsRecord*> LineOf(const Records& records, std::string_view event) {
  std::vector<const MetricsRecord*> line;
  for (const MetricsRecord& record : records) {
    while (record.event == "start" && !line.empty() &&
           line.back()->Get("total_samples") > record.Get("total_samples"))
      line.pop_back();
    if (record.event == event) line.push_back(&record);
  }
  return line;
}

const MetricsRecord* LastOf(const Records& records, std::string_view event) {
  const std::vector<const MetricsRecord*> line = LineOf(records, event);
  return line.empty() ? nullptr : line.back();
}

const MetricsRecord* BestValidation(const Records& records) {
  const MetricsRecord* best = nullptr;
  for (const MetricsRecord* record : LineOf(records, "validation")) {
    if (record->Get("epoch") == record->Get("best_epoch")) best = record;
  }
  return best;
}

std::string JobSummary::ToJson() const {
  Json json = {{"title", title}, {"facts", Json::object()}};
  for (const auto& [name, value] : facts) json["facts"][name] = value;
  return JsonText(json) + "\n";
}

JobSummary JobSummary::FromJson(std::string_view text) {
  const auto is_shallow = [](int depth, Json::parse_event_t, const Json&) { return depth <= 2; };
  const Json json = Json::parse(text, is_shallow, /*allow_exceptions=*/false);
  JobSummary summary;
  if (!json.is_object() || !json.contains("facts")) return summary;
  for (const auto& [name, value] : json["facts"].items()) {
    if (value.is_string()) summary.facts.emplace_back(name, value.get<std::string>());
  }
  return summary;
}

}  // namespace parashard
