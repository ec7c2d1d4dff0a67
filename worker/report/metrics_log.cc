#include "worker/report/metrics_log.h"

#include <cmath>
#include <ctime>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "common/json.h"
#include "nlohmann/json.hpp"
#include "worker/report/object_log.h"

namespace parashard {
namespace {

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

}  // namespace

MetricsLog::MetricsLog(const Runtime& runtime, std::string folder, JobSummary summary,
                       uint64_t version)
    : runtime_(runtime), folder_(std::move(folder)), summary_(std::move(summary)) {
  if (!folder_.empty()) Check(Open(version));
}

absl::Status MetricsLog::Open(uint64_t version) {
  FileSystem& files = runtime_.files;
  const std::string path = folder_ + "/metrics.jsonl";
  PS_RETURN_IF_ERROR(files.CreateFolder(folder_).status());
  const absl::StatusOr<std::string> text = version == 0 ? std::string() : files.ReadFile(path);
  if (!text.ok() && !absl::IsNotFound(text.status())) return text.status();
  std::string kept;
  std::vector<MetricsRecord> unsaved;
  double latest_version = 0;
  for (const std::string_view line : absl::StrSplit(text.value_or(""), '\n')) {
    const std::optional<MetricsRecord> record = FromLine(line);
    if (!record) continue;
    unsaved.push_back(*record);
    latest_version = record->Get("version").value_or(latest_version);
    const bool is_test = record->event == "test";
    const bool is_saved = version == kKeepAll || is_test || record->Get("version");
    if (latest_version > static_cast<double>(version) || !is_saved) continue;
    // No version records the partitions that were skipped or refused after it, so they are looked
    // at again.
    if (is_test) std::erase_if(unsaved, [](const auto& other) { return !other.partition.empty(); });
    for (MetricsRecord& saved : std::exchange(unsaved, {})) {
      kept += ToLine(saved);
      Remember(std::move(saved));
    }
  }
  if (is_in_store_) {
    PS_ASSIGN_OR_RETURN(file_,
                        OpenObjectLog(files, folder_, "metrics", std::move(kept), version != 0));
    return absl::OkStatus();
  }
  PS_RETURN_IF_ERROR(files.ReplaceFile(path, kept));
  PS_ASSIGN_OR_RETURN(file_, files.OpenToAppend(path));
  return absl::OkStatus();
}

void MetricsLog::Remember(MetricsRecord record) {
  constexpr size_t kMostInReport = 5000;
  if (recent_.size() == kMostInReport) recent_.pop_front();
  recent_.push_back(std::move(record));
  is_report_old_ = true;
}

void MetricsLog::Add(MetricsRecord record) {
  if (folder_.empty()) return;
  // A store gets the lines along with the report. Resuming keeps only those up to a version's.
  const Seconds between_reports(!is_in_store_ ? 5 : record.Get("version") ? 0 : 30);
  record.Set("time", std::time(nullptr));
  std::unique_lock lock(mutex_);
  if (const absl::Status added = file_ ? file_->Append(ToLine(record)) : absl::OkStatus();
      !added.ok()) {
    file_.reset();
    Check(added);
  }
  Remember(std::move(record));
  if (runtime_.clock.Now() < last_report_ + between_reports) return;
  lock.unlock();
  WriteReport();
}

void MetricsLog::WriteReport() {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(is_report_old_, false)) return;
  if (is_in_store_ && file_) Check(file_->Sync());
  Check(runtime_.files.ReplaceFile(folder_ + "/report.html", ReportPage(summary_, recent_)));
  last_report_ = runtime_.clock.Now();
}

void MetricsLog::Check(const absl::Status& status) {
  if (status.ok() || std::exchange(has_complained_, true)) return;
  runtime_.log(absl::StrCat("the job goes on, but cannot keep its metrics: ", status.message()));
}

}  // namespace parashard
