#pragma once

#include <cstddef>
#include <string_view>

namespace parashard {

// A pipe from a process of a local cluster to its launcher. Every process of a job learns of the
// job's failure, so each sends the message here, and the launcher prints it once.
class LauncherLink {
 public:
  static constexpr char kVariable[] = "_PARASHARD_LAUNCHER";
  static constexpr int kDescriptor = 3;
  // Well within a pipe's capacity, so a report never blocks.
  static constexpr size_t kLongestReport = 16 << 10;
  static constexpr std::string_view kSuccess = "\x06";
  static constexpr std::string_view kLeaving = "\x04";

  // Takes the link out of this process's environment. Call before starting threads.
  static LauncherLink Adopt();

  // Returns false if there is no launcher to take the message.
  bool ReportFailure(std::string_view message) const;

  // From trainer 0, once the result is out: whatever happens now, the job is not run again.
  void ReportSuccess() const { ReportFailure(kSuccess); }

  // From a trainer, before its failure: the job goes on without it.
  void ReportLeaving() const { ReportFailure(kLeaving); }

  bool exists() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

}  // namespace parashard
