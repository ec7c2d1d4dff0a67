#pragma once

#include <string>
#include <vector>

#include "worker/evaluate/figures.h"
#include "worker/train/learner.h"

namespace parashard {

// Tells what became of each partition: in the log, metrics.jsonl and the Prometheus metrics. All
// trainers make the same calls, and trainer 0 writes.
class PartitionLog {
 public:
  PartitionLog(TrainerContext& team, Learner& learner) : team_(team), learner_(learner) {}

  // Call once the model has been set up, which begins the metrics. Lines wait until then.
  void Open();
  void WriteReport();

  void Skip(const std::string& partition, const std::string& reason);
  // `record` has the partition's scores.
  absl::Status Refuse(MetricsRecord record, const std::vector<Finding>& findings);
  // Saves a version with its line. It is withheld unless `record.published`.
  absl::Status Save(MetricsRecord record, Attachments attachments);

  void CountFindings(const std::vector<Finding>& findings);
  void SetRefusalsInARow(uint32_t count);

 private:
  // As in "20260301/3: 6,000 samples, AUC 0.7312".
  std::string Describe(const MetricsRecord& record) const;

  TrainerContext& team_;
  Learner& learner_;
  bool is_open_ = false;
  std::vector<MetricsRecord> early_skips_;
};

}  // namespace parashard
