#include "tools/cli/commands/python_host.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <optional>

#include "common/os/descriptor.h"
#include "communicator/cluster/role.h"
#include "worker/config/job_files.h"

namespace parashard {
namespace {

// A pipe can be read only once, and the command must still read it.
std::optional<JobConfig> PeekAtJob(const std::string& path,
                                   const std::vector<std::string>& overrides) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored))
    return std::nullopt;
  absl::StatusOr<JobConfig> job = JobConfig::Load(path, overrides);
  return job.ok() ? std::optional(*std::move(job)) : std::nullopt;
}

bool HasColumnarFiles(const JobConfig& job, const std::vector<std::string>& patterns,
                      const std::string& folder) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    if (job.read.IsColumnar(pattern)) return true;
    if (job.read.format.container == Container::kText) return false;
    const std::vector<DataFile> files =
        FindFiles({pattern}, folder).value_or(std::vector<DataFile>());
    return std::ranges::any_of(
        files, [&](const DataFile& file) { return job.read.IsColumnar(file.path); });
  });
}

bool ReadsColumnarFiles(const JobConfig& job) {
  return HasColumnarFiles(job, TrainingPatterns(job), job.folder) ||
         HasColumnarFiles(job, job.validation, job.folder) ||
         HasColumnarFiles(job, job.test, job.folder);
}

}  // namespace

bool NeedsPython(const TrainFlags& flags) {
  const std::optional<Role> role = Role::FromVariables(ProcessVariable).value_or(std::nullopt);
  const std::optional<JobConfig> job =
      role && !role->is_server ? PeekAtJob(flags.job, flags.overrides) : std::nullopt;
  return job && (job->model.type == ModelType::kTorch || ReadsColumnarFiles(*job));
}

bool NeedsPython(const ScoringFlags& flags) {
  const std::optional<JobConfig> job = PeekAtJob(flags.job, flags.overrides);
  return job && (job->model.type == ModelType::kTorch || HasColumnarFiles(*job, flags.files, "."));
}

bool NeedsPython(const DataCheckFlags& flags) {
  const std::optional<JobConfig> job = PeekAtJob(flags.job, flags.overrides);
  return job && ReadsColumnarFiles(*job);
}

absl::Status ExecInPython(const std::vector<std::string>& arguments) {
  // The current folder must not hide the package.
  constexpr char kProgram[] = R"(
import sys
sys.path[:] = filter(None, sys.path)
try:
    from parashard._hosting import main
except ImportError as error:
    sys.exit(f"parashard: Parquet, ONNX and PyTorch need the package, but in {sys.executable}: {error}")
main()
)";
  const std::string named = ProcessVariable("_PARASHARD_PYTHON");
  std::vector<std::string> command = {named.empty() ? "python3" : named, "-u", "-c", kProgram};
  command.insert(command.end(), arguments.begin() + 1, arguments.end());
  std::vector<char*> pointers(command.size() + 1);
  std::ranges::transform(command, pointers.begin(), [](std::string& word) { return word.data(); });
  // The threads that Python's libraries start inherit this.
  BlockStopSignals();
  execvp(pointers[0], pointers.data());
  return SystemError("Parquet, ONNX and PyTorch need Python, but cannot run " + command[0]);
}

absl::StatusOr<JobConfig> LoadJob(const Process& process, const std::string& path,
                                  const std::vector<std::string>& overrides) {
  PS_ASSIGN_OR_RETURN(JobConfig job, JobConfig::Load(path, overrides));
  if (const PythonHost* python = process.python()) {
    job.read.open_columnar = python->open_columnar;
    if (!job.model.module.empty())
      job.load_module = python->module_loader(job.model.module, job.folder);
  }
  return job;
}

}  // namespace parashard
