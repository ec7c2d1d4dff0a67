#include "worker/online/checks/refusal_counter.h"

#include <algorithm>

#include "common/text.h"

namespace parashard {

void RefusalCounter::NoteRefused(const std::string& partition, const std::vector<Finding>& findings,
                                 bool suspects_first) {
  NoteUnpublished(partition, findings);
  since_version_.push_back(partition);
  suspects_first_ = suspects_first;
}

void RefusalCounter::NoteUnpublished(const std::string& partition,
                                     const std::vector<Finding>& findings) {
  last_ = absl::StrCat("The last was ", partition, ", as ", DescribeFindings(findings), ".");
  misses_limits_ = std::ranges::any_of(findings, [](const Finding& finding) {
    return finding.check == "min_auc" || finding.check == "max_loss";
  });
  suspects_first_ = false;
}

std::string RefusalCounter::Advice() const {
  std::string advice = last_;
  if (!since_version_.empty()) {
    absl::StrAppend(
        &advice, "\nIf the data is broken, mend ", Listed(since_version_),
        " or list them in online.skip, and resume.",
        "\nIf the change is real, run the job again with: --resume --set online.accept=",
        since_version_.front());
  }
  if (misses_limits_) {
    absl::StrAppend(&advice, "\nIf the model can do no better, relax online.min_auc or ",
                    "online.max_loss, and resume.");
  }
  if (suspects_first_) {
    absl::StrAppend(&advice, "\nThe model has learnt from only one partition. If that was the ",
                    "broken one, list it in online.skip, remove ", job_.checkpoint.dir,
                    job_.storage.dir.empty() ? "" : " and " + job_.storage.dir,
                    ", and start again.");
  }
  return advice;
}

absl::Status RefusalCounter::Check() const {
  if (in_a_row_ < job_.online->max_refusals) return absl::OkStatus();
  return Refused(Counted(in_a_row_, "partition"),
                 " in a row gave no version to publish (online.max_refusals). ", Advice());
}

absl::Status RefusalCounter::CheckNone() const {
  if (since_version_.empty()) return absl::OkStatus();
  return Refused("every partition up to online.last_day was refused. ", Advice());
}

}  // namespace parashard
