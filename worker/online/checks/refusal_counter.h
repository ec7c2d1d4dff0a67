#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/status.h"
#include "worker/config/job_config.h"
#include "worker/evaluate/partition_stats.h"

namespace parashard {

// A circuit breaker for an online job. It counts the consecutive partitions that gave no version to
// publish, and ends the job with advice once they are too many.
class RefusalCounter {
 public:
  explicit RefusalCounter(const JobConfig& job) : job_(job) {}

  uint32_t in_a_row() const { return in_a_row_; }
  void Set(uint32_t in_a_row) { in_a_row_ = in_a_row; }
  void Count() { ++in_a_row_; }

  // The Note methods only collect facts for the advice. `suspects_first` says whether the partition
  // was compared with nothing but the job's first partition.
  void NoteRefused(const std::string& partition, const std::vector<Finding>& findings,
                   bool suspects_first);
  // For a version that misses the job's limits.
  void NoteUnpublished(const std::string& partition, const std::vector<Finding>& findings);
  // A resume goes on after this version, so the partitions before it can no longer be accepted.
  void NoteVersion() { since_version_.clear(); }

  // Fails at online.max_refusals.
  absl::Status Check() const;
  // For a job that ends with no version: fails if it has refused anything.
  absl::Status CheckNone() const;

 private:
  std::string Advice() const;

  const JobConfig& job_;
  uint32_t in_a_row_ = 0;
  std::vector<std::string> since_version_;
  std::string last_;  // Which partition, and why.
  bool misses_limits_ = false;
  bool suspects_first_ = false;
};

}  // namespace parashard
