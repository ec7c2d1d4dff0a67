#include "absl/strings/str_split.h"
#include "common/io/s3/local_or_s3_file_system.h"
#include "tools/cli/commands/commands.h"
#include "worker/report/comparison.h"

namespace parashard {
namespace {

absl::Status PrintComparison(const std::vector<std::string>& folders) {
  LocalOrS3FileSystem files;
  std::vector<Run> runs;
  for (const std::string& folder : folders) {
    PS_ASSIGN_OR_RETURN(const std::string lines, files.ReadFile(folder + "/metrics.jsonl"));
    Run& run =
        runs.emplace_back(JobSummary::FromJson(files.ReadFile(folder + "/job.json").value_or("")));
    run.job.title = folder;
    for (const std::string_view line : absl::StrSplit(lines, '\n')) {
      if (std::optional<MetricsRecord> record = FromLine(line))
        run.records.push_back(*std::move(record));
    }
  }
  return Process::Print(ComparisonPage(runs));
}

}  // namespace

Exit CompareRuns(Process& process, const std::vector<std::string>& folders) {
  if (folders.size() > kMaxRuns)
    return process.Fail(Invalid("a report compares up to ", kMaxRuns, " runs"), Exit::kUsageError);
  return process.Finish(PrintComparison(folders));
}

}  // namespace parashard
