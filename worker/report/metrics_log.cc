#include "worker/report/metrics_log.h"

#include <ctime>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "prometheus/gauge.h"
#include "worker/report/object_log.h"

namespace parashard {
namespace {

void Export(const MetricsRecord& record, Metrics& metrics) {
  for (const auto& [field, metric] :
       {std::pair{"auc", Metric{"trainer_auc", "The latest AUC on each kind of data."}},
        {"loss", {"trainer_loss", "The latest log loss or mean squared error."}},
        {"calibration", {"trainer_calibration", "The latest mean score over mean label."}}}) {
    if (const std::optional<double> value = record.Get(field))
      metrics.Gauge(metric, {{"event", record.event}}).Set(*value);
  }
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
  PS_RETURN_IF_ERROR(files.ReplaceFile(folder_ + "/job.json", summary_.ToJson()));
  if (is_in_store_) {
    PS_ASSIGN_OR_RETURN(file_,
                        OpenObjectLog(files, folder_, "metrics", std::move(kept), version != 0));
    return absl::OkStatus();
  }
  PS_RETURN_IF_ERROR(files.ReplaceFile(path, kept));
  PS_ASSIGN_OR_RETURN(file_, files.OpenToAppend(path));
  PS_ASSIGN_OR_RETURN(event_file_, ReplaceEventFile(files, folder_, events_.EncodeAll(recent_)));
  return absl::OkStatus();
}

void MetricsLog::Remember(MetricsRecord record) {
  constexpr size_t kMostInReport = 5000;
  if (recent_.size() == kMostInReport) recent_.pop_front();
  recent_.push_back(std::move(record));
  is_report_old_ = true;
}

void MetricsLog::Add(MetricsRecord record) {
  Export(record, *runtime_.metrics);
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
  if (event_file_ && !event_file_->Append(events_.Encode(record)).ok()) event_file_.reset();
  Remember(std::move(record));
  if (runtime_.clock.Now() < last_report_ + between_reports) return;
  lock.unlock();
  WriteReport();
}

void MetricsLog::WriteReport() {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(is_report_old_, false)) return;
  if (is_in_store_ && file_) Check(file_->Sync());
  if (is_in_store_)
    Check(runtime_.files.ReplaceFile(folder_ + "/" + kEventFileStem, events_.EncodeAll(recent_)));
  Check(runtime_.files.ReplaceFile(folder_ + "/report.html", ReportPage(summary_, recent_)));
  last_report_ = runtime_.clock.Now();
}

void MetricsLog::Check(const absl::Status& status) {
  if (status.ok() || std::exchange(has_complained_, true)) return;
  runtime_.log(absl::StrCat("the job goes on, but cannot keep its metrics: ", status.message()));
}

}  // namespace parashard
