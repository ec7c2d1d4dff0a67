#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <string>

#include "common/io/url.h"
#include "communicator/transport/runtime.h"
#include "worker/report/page.h"
#include "worker/report/tensorboard.h"

namespace parashard {

// Appends records to metrics.jsonl and to TensorBoard's events in a folder, keeps report.html up to
// date, and sets Prometheus's gauges. A write error is
// logged once and does not stop the job. Thread-safe.
class MetricsLog {
 public:
  static constexpr uint64_t kKeepAll = UINT64_MAX;

  // `version` is the one that the job resumes from, or 0. The existing lines up to that version are
  // kept, with its test results. Later lines are dropped, because their work will be repeated. With
  // kKeepAll, none are. With an empty `folder`, nothing is written.
  MetricsLog(const Runtime& runtime, std::string folder, JobSummary summary, uint64_t version);
  ~MetricsLog() { WriteReport(); }

  // Rewrites the report every few seconds at most.
  void Add(MetricsRecord record);
  // Rewrites the report, unless it is up to date.
  void WriteReport();

 private:
  absl::Status Open(uint64_t version);
  void Remember(MetricsRecord record);
  void Check(const absl::Status& status);

  const Runtime& runtime_;
  const std::string folder_;
  const bool is_in_store_ = IsUrl(folder_);
  const JobSummary summary_;
  std::mutex mutex_;
  std::unique_ptr<WritableFile> file_;  // Null after a failure, which may have torn a line.
  EventEncoder events_;
  std::unique_ptr<WritableFile> event_file_;  // Likewise.
  std::deque<MetricsRecord> recent_;
  bool is_report_old_ = false;
  Seconds last_report_ = runtime_.clock.Now();
  bool has_complained_ = false;
};

}  // namespace parashard
