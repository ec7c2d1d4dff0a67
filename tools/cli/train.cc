#include <algorithm>
#include <filesystem>

#include "absl/strings/str_split.h"
#include "common/text.h"
#include "common/thread_pool.h"
#include "server/job_server.h"
#include "tools/cli/commands.h"
#include "tools/cli/result_text.h"
#include "tools/launch/launcher.h"
#include "worker/folder_claim.h"
#include "worker/job_files.h"
#include "worker/trainer.h"

namespace parashard {
namespace {

// Serves until the job ends.
absl::Status PlayServer(Process& process, const Runtime& runtime, const Role& role,
                        const Job& job) {
  ServerOptions options{.lanes = DefaultLanes(), .storage = job.storage};
  for (const std::string& folder : {job.checkpoint.dir, job.checkpoint.init_from}) {
    if (!folder.empty()) options.allowed_folders.push_back(folder);
  }
  const auto announce = [&](const Endpoint& endpoint) {
    if (process.has_launcher()) return;
    runtime.log(absl::StrCat(role.name(), " is listening on ", endpoint.ToString()));
  };
  return ServeJob(runtime, role, options, process.cancellation(), {"add --resume.", announce});
}

absl::Status PlayTrainer(Process& process, const Runtime& runtime, const Role& role, const Job& job,
                         const TrainFlags& flags) {
  const auto show = [&](const Progress& progress) { process.console().Show(progress); };
  PS_ASSIGN_OR_RETURN(const TrainResult result,
                      RunTrainer(runtime, role, job, flags.resume, process.cancellation(), show));
  if (role.rank != 0) return absl::OkStatus();
  if (result.test && job.model.loss == Loss::kLogistic && !result.test->meter.Auc()) {
    runtime.log("the test data has no AUC, as it lacks either positive or negative labels");
  }
  process.console().Flush();
  PS_RETURN_IF_ERROR(
      Process::Print(flags.json ? ResultAsJson(job, result) : ResultAsText(job, result)));
  process.launcher().ReportSuccess();
  return absl::OkStatus();
}

absl::Status CheckFlagsFit(const TrainFlags& flags, const Role& role) {
  if (flags.server_count.value_or(role.servers.size()) == role.servers.size() &&
      flags.trainer_count.value_or(role.trainer_count) == role.trainer_count) {
    return absl::OkStatus();
  }
  return Invalid(
      "TRAINING_ROLE makes this process one of ", Counted(role.servers.size(), "server"), " and ",
      Counted(role.trainer_count, "trainer"),
      ", which --server_num and --trainer_num contradict. Unset it to start a local cluster.");
}

Exit PlayRole(Process& process, const TrainFlags& flags, const Role& role, const Job& job) {
  if (const absl::Status fits = CheckFlagsFit(flags, role); !fits.ok())
    return process.Fail(fits, Exit::kWrongCall);
  const absl::StatusOr<Runtime> runtime = process.StartRuntime();
  if (!runtime.ok()) return process.Fail(runtime.status(), Exit::kWrongCall);
  const absl::Status played = role.is_server ? PlayServer(process, *runtime, role, job)
                                             : PlayTrainer(process, *runtime, role, job, flags);
  return played.ok() ? Exit::kSuccess : process.Fail(played);
}

// Those that the caller has selected, or else the first.
std::vector<std::string> GpusFor(uint32_t trainers) {
  std::vector<std::string> gpus =
      absl::StrSplit(ProcessVariable("FLAGS_selected_gpus"), ',', absl::SkipWhitespace());
  if (!gpus.empty()) return gpus;
  for (uint32_t gpu = 0; gpu < trainers; ++gpu) gpus.push_back(absl::StrCat(gpu));
  return gpus;
}

absl::Status RunLocalCluster(Process& process, const TrainFlags& flags, const Job& job,
                             const Timeouts& timeouts) {
  // The trainers check these too, but these mistakes need no cluster to be found.
  PS_RETURN_IF_ERROR(JobFiles::Find(job).status());
  if (PosixFileSystem files; !job.checkpoint.dir.empty() && !flags.resume)
    PS_RETURN_IF_ERROR(CheckHoldsNoModel(files, job.checkpoint.dir));

  std::error_code error;
  if (!std::filesystem::is_regular_file(flags.job, error)) {
    return Invalid(flags.job,
                   " is not a regular file, but each process of the cluster must read it");
  }
  const std::string self = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error)
    return absl::ErrnoToStatus(error.value(), "cannot find this program in /proc/self/exe");
  LaunchSettings cluster{.program = {self, "train"},
                         .has_roles = true,
                         .servers = {flags.server_count.value_or(1)},
                         .trainers = {flags.trainer_count.value_or(1)},
                         .restarts = {.most = job.max_restarts,
                                      .setting = "train.max_restarts",
                                      .servers_recover = job.storage.has_log(),
                                      .arguments = {"--resume"}}};
  if (job.gpu) cluster.devices = GpusFor(cluster.trainers.count);
  for (const std::string& assignment : flags.overrides)
    cluster.program.insert(cluster.program.end(), {"--set", assignment});
  if (!job.threads) {
    const int share = std::clamp<int>(UsableCores() / cluster.trainers.count, 1, DefaultThreads());
    cluster.program.insert(cluster.program.end(), {"--set", absl::StrCat("train.threads=", share)});
  }
  if (flags.resume) cluster.program.emplace_back("--resume");
  if (flags.json) cluster.program.emplace_back("--json");
  cluster.program.push_back(flags.job.starts_with('-') ? "./" + flags.job : flags.job);
  process.console().Log(absl::StrCat("training ", kModelNames[static_cast<size_t>(job.model.type)],
                                     " on ", Counted(cluster.servers.count, "server"), " and ",
                                     Counted(cluster.trainers.count, "trainer"), ", ",
                                     kModeNames[static_cast<size_t>(job.mode)]));
  process.console().Flush();
  const auto log = [&](std::string_view line) { process.console().Log(line); };
  return Launcher{cluster, timeouts.peer, log}.Run(process.cancellation());
}

}  // namespace

Exit Train(Process& process, const TrainFlags& flags) {
  const absl::StatusOr<Job> job = Job::Load(flags.job, flags.overrides);
  if (!job.ok()) return process.Fail(job.status(), Exit::kWrongCall);
  const absl::StatusOr<std::optional<Role>> role = Role::FromVariables(ProcessVariable);
  if (!role.ok()) return process.Fail(role.status(), Exit::kWrongCall);
  if (!process.has_launcher()) {
    for (const std::string& notice : job->notices) process.console().Log(notice);
  }
  if (*role) return PlayRole(process, flags, **role, *job);

  const absl::StatusOr<Timeouts> timeouts = Timeouts::FromVariables(ProcessVariable);
  if (!timeouts.ok()) return process.Fail(timeouts.status(), Exit::kWrongCall);
  const absl::Status settings = NetworkSettings::FromVariables(ProcessVariable).status();
  if (!settings.ok()) return process.Fail(settings, Exit::kWrongCall);
  const absl::Status ran = RunLocalCluster(process, flags, *job, *timeouts);
  return ran.ok() ? Exit::kSuccess : process.Fail(ran);
}

}  // namespace parashard
