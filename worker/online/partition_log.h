#pragma once

#include <string>
#include <vector>

#include "worker/evaluate/partition_stats.h"
#include "worker/train/job_model.h"

namespace parashard {

// Reports what became of each partition: in the log, in metrics.jsonl and in the Prometheus
// metrics. All trainers make the same calls, and trainer 0 writes.
class PartitionLog {
 public:
  PartitionLog(TrainerContext& context, JobModel& model) : context_(context), model_(model) {}

  // Call once JobModel::SetUp has opened metrics.jsonl. Earlier records are buffered until then.
  void Open();
  void WriteReport();

  void Skip(const std::string& partition, const std::string& reason);
  // `record` has the partition's scores.
  absl::Status Refuse(MetricsRecord record, const std::vector<Finding>& findings);
  // Saves a version and logs `record`. The version is published only if `record.published` is true.
  absl::Status Save(MetricsRecord record, Attachments attachments);

  void CountFindings(const std::vector<Finding>& findings);
  void SetRefusalsInARow(uint32_t count);

 private:
  // As in "20260301/3: 6,000 samples, AUC 0.7312".
  std::string Describe(const MetricsRecord& record) const;

  TrainerContext& context_;
  JobModel& model_;
  bool is_open_ = false;
  std::vector<MetricsRecord> early_skips_;
};

}  // namespace parashard
