#include "worker/online/partition_log.h"

#include <set>
#include <utility>

#include "absl/strings/str_format.h"
#include "common/text.h"
#include "prometheus/counter.h"
#include "prometheus/gauge.h"

namespace parashard {

void PartitionLog::Open() {
  is_open_ = context_.is_trainer_0();
  for (MetricsRecord& record : std::exchange(early_skips_, {}))
    model_.metrics().Add(std::move(record));
}

void PartitionLog::WriteReport() {
  if (is_open_) model_.metrics().WriteReport();
}

void PartitionLog::Skip(const std::string& partition, const std::string& reason) {
  if (!context_.is_trainer_0()) return;
  context_.runtime.log(absl::StrCat(partition, ": skipped, as ", reason));
  MetricsRecord record{.event = "skip", .partition = partition, .reason = reason};
  if (is_open_) {
    model_.metrics().Add(std::move(record));
  } else {
    early_skips_.push_back(std::move(record));
  }
}

absl::Status PartitionLog::Refuse(MetricsRecord record, const std::vector<Finding>& findings) {
  PS_RETURN_IF_ERROR(context_.AddTimes(record));
  if (!context_.is_trainer_0()) return absl::OkStatus();
  record.published = false;
  record.reason = DescribeFindings(findings);
  CountFindings(findings);
  const std::string line = absl::StrCat(Describe(record), "; refused, as ", record.reason);
  model_.metrics().Add(std::move(record));
  // The job may be about to stop.
  WriteReport();
  context_.runtime.log(line);
  return absl::OkStatus();
}

absl::Status PartitionLog::Save(MetricsRecord record, Attachments attachments) {
  PS_RETURN_IF_ERROR(context_.AddTimes(record));
  context_.times.Begin(Activity::kSaving);
  if (context_.is_trainer_0()) {
    model_.AddTableSize(record);
    const bool is_delta = record.event == "pass";
    PS_ASSIGN_OR_RETURN(const uint64_t number,
                        model_.saver()->Save({std::move(attachments), record, is_delta}));
    const bool is_published = *record.published;
    const char* before_reason = is_published ? "; " : ", as ";
    context_.runtime.log(absl::StrCat(
        Describe(record), is_published ? "; published " : "; did not publish ", VersionName(number),
        record.reason.empty() ? "" : before_reason + record.reason));
  }
  return context_.membership.Barrier("save a version");
}

void PartitionLog::CountFindings(const std::vector<Finding>& findings) {
  if (!context_.is_trainer_0()) return;
  std::set<std::string> checks;
  for (const Finding& finding : findings) checks.insert(finding.check);
  for (const std::string& check : checks) {
    context_.runtime.metrics
        ->Counter({"trainer_failed_checks_total",
                   "Partitions and versions of an online job that failed a check."},
                  {{"check", check}})
        .Increment();
  }
}

void PartitionLog::SetRefusalsInARow(uint32_t count) {
  if (!context_.is_trainer_0()) return;
  context_.runtime.metrics
      ->Gauge({"trainer_refusals_in_a_row",
               "Partitions that an online job has refused since it last learnt from one."})
      .Set(count);
}

std::string PartitionLog::Describe(const MetricsRecord& record) const {
  if (const std::optional<double> deleted = record.Get("deleted_rows"))
    return absl::StrCat("end of ", record.partition, ": deleted ", Counted(*deleted, "row"));
  std::string line =
      absl::StrCat(record.partition, ": ", Counted(record.Get("samples").value_or(0), "sample"));
  if (const uint64_t bad = record.Get("bad_rows").value_or(0); bad > 0)
    line += " and " + Counted(bad, "bad row");
  const bool is_logistic = context_.job.model.loss == Loss::kLogistic;
  for (const auto& [stat, name] : {std::pair{"auc", "AUC"},
                                   {"grouped_auc", "grouped AUC"},
                                   {"loss", is_logistic ? "log loss" : "loss"},
                                   {"calibration", "calibration"},
                                   {"holdout_auc", "held-out AUC"},
                                   {"holdout_loss", "held-out loss"}}) {
    if (const std::optional<double> value = record.Get(stat))
      absl::StrAppendFormat(&line, ", %s %.4f", name, *value);
  }
  return line;
}

}  // namespace parashard
