#include "tools/cli/commands/start_cluster.h"

#include <sys/sysinfo.h>

#include <algorithm>
#include <filesystem>
#include <numeric>

#include "common/io/s3/local_or_s3_file_system.h"
#include "common/os/cores.h"
#include "common/text.h"
#include "communicator/cluster/engine.h"
#include "communicator/cluster/visible_gpus.h"
#include "communicator/transport/security/network_settings.h"
#include "server/config/defaults.h"
#include "server/embedded_coordinator.h"
#include "tools/launch/engine_settings.h"
#include "tools/launch/launcher.h"
#include "worker/checkpointing/folder_lock.h"
#include "worker/config/job_files.h"

namespace parashard {
namespace {

// The GPUs that the caller has selected, or else the first `trainers`.
absl::StatusOr<std::vector<int>> GpusFor(uint32_t trainers) {
  PS_ASSIGN_OR_RETURN(std::vector<int> gpus, VisibleGpus(ProcessVariable).Selected());
  if (!gpus.empty()) return gpus;
  gpus.resize(trainers);
  std::iota(gpus.begin(), gpus.end(), 0);
  return gpus;
}

// A coordinator that is named has servers of its own.
uint32_t DefaultServerCount(const JobConfig& job) {
  return NamedCoordinator(ProcessVariable).empty() ? job.storage.replicas : 0;
}

// The part of a cluster that this process starts.
struct LocalPart {
  LaunchSettings settings;
  uint32_t all_servers;
  uint32_t all_trainers;
  int cores_per_trainer;
};

absl::StatusOr<LocalPart> WholeCluster(const TrainFlags& flags, const JobConfig& job) {
  const uint32_t servers = flags.server_count.value_or(DefaultServerCount(job));
  const uint32_t trainers = flags.trainer_count.value_or(1);
  LocalPart part{{.servers = {servers}, .trainers = {trainers}},
                 servers,
                 trainers,
                 static_cast<int>(UsableCores() / trainers)};
  if (job.gpu) {
    PS_ASSIGN_OR_RETURN(part.settings.devices, GpusFor(trainers));
  }
  return part;
}

// One trainer, and the servers that fall to this task.
absl::StatusOr<LocalPart> PartOfTask(const TrainFlags& flags, const JobConfig& job,
                                     const Engine& engine) {
  if (flags.trainer_count.value_or(engine.size) != engine.size) {
    return Invalid(engine.name, " has started ", Counted(engine.size, "task"),
                   ", and each is one trainer, which --trainer_num contradicts. For a job of its "
                   "own in each task, set PARASHARD_ENGINE=none.");
  }
  const uint32_t servers = flags.server_count.value_or(DefaultServerCount(job));
  // Neighbouring tasks share a host, so the servers are set as far apart as can be.
  const auto servers_before = [&](uint32_t task) {
    return (task * servers + engine.size - 1) / engine.size;
  };
  // The engine may have bound this task to its share of the cores already.
  const int cores = std::min<int>(UsableCores(), get_nprocs() / engine.local_size);
  LocalPart part{{.servers = {servers_before(engine.rank + 1) - servers_before(engine.rank)},
                  .trainers = {1},
                  .host = ProcessVariable("POD_IP")},
                 servers,
                 engine.size,
                 cores};
  if (job.gpu) {
    PS_ASSIGN_OR_RETURN(const int gpu, SelectedGpu());
    part.settings.devices = {gpu};
  }
  PS_RETURN_IF_ERROR(MakeTasksNodes(engine, ProcessVariable, part.settings));
  return part;
}

absl::StatusOr<LocalPart> FindLocalPart(const TrainFlags& flags, const JobConfig& job,
                                        const Variables& variables) {
  PS_ASSIGN_OR_RETURN(const std::optional<Engine> engine, Engine::FromVariables(variables));
  PS_ASSIGN_OR_RETURN(LocalPart part, engine && engine->size > 1 ? PartOfTask(flags, job, *engine)
                                                                 : WholeCluster(flags, job));
  PS_RETURN_IF_ERROR(ReadHostShare(variables, part.settings));
  if (part.all_servers > 0) {
    PS_RETURN_IF_ERROR(
        At("server.replicas", CheckReplicas(job.storage.replicas, part.all_servers)));
  }
  return part;
}

bool EmbedsCoordinator(const JobConfig& job, const LocalPart& part) {
  return job.storage.replicas > 1 && !part.settings.are_tasks &&
         NamedCoordinator(ProcessVariable).empty();
}

// `runtime` is needed only if there are other tasks, or a coordinator to embed.
absl::Status RunCluster(Process& process, const TrainFlags& flags, const JobConfig& job,
                        const LocalPart& part, const Timeouts& timeouts, const Runtime* runtime) {
  // The trainers check these too, but these mistakes need no cluster to be found. Data may be
  // missing for one task alone, though, and only a cluster can tell the others.
  const absl::StatusOr<JobFiles> files = JobFiles::Find(job);
  if (!part.settings.are_tasks) PS_RETURN_IF_ERROR(files.status());
  if (LocalOrS3FileSystem system; !job.checkpoint.dir.empty() && !flags.resume)
    PS_RETURN_IF_ERROR(CheckHoldsNoModel(system, job.checkpoint.dir));

  std::error_code error;
  if (!std::filesystem::is_regular_file(flags.job, error)) {
    return Invalid(flags.job,
                   " is not a regular file, but each process of the cluster must read it");
  }
  const std::string self = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error)
    return absl::ErrnoToStatus(error.value(), "cannot find this program in /proc/self/exe");
  LaunchSettings cluster = part.settings;
  cluster.program = {self, "train"};
  cluster.has_roles = true;
  cluster.restarts = {.most = job.max_restarts,
                      .setting = "train.max_restarts",
                      .servers_recover = job.storage.has_log(),
                      .servers_have_replicas = job.storage.replicas > 1,
                      .trainers_are_elastic = job.is_resizable() && part.all_trainers > 1 &&
                                              files.ok() && files->can_be_read_again(),
                      .arguments = {"--resume"}};
  for (const std::string& assignment : flags.overrides)
    cluster.program.insert(cluster.program.end(), {"--set", assignment});
  if (!job.threads) {
    const int threads = std::clamp(part.cores_per_trainer, 1, DefaultThreads());
    cluster.program.insert(cluster.program.end(),
                           {"--set", absl::StrCat("train.threads=", threads)});
  }
  if (flags.resume) cluster.program.emplace_back("--resume");
  if (flags.json) cluster.program.emplace_back("--json");
  cluster.program.push_back(flags.job.starts_with('-') ? "./" + flags.job : flags.job);
  if (cluster.node_rank.value_or(0) == 0) {
    process.console().Log(absl::StrCat(
        "training ", kModelNames[static_cast<size_t>(job.model.type)], " on ",
        part.all_servers > 0 ? Counted(part.all_servers, "server") : "the coordinator's servers",
        " and ", Counted(part.all_trainers, "trainer"), ", ",
        kModeNames[static_cast<size_t>(job.mode)]));
    process.console().Flush();
  }
  const auto log = [&](std::string_view line) { process.console().Log(line); };
  Launcher launcher{cluster, timeouts.peer, log, runtime};
  std::unique_ptr<EmbeddedCoordinator> coordinator;
  if (EmbedsCoordinator(job, part)) {
    launcher.start_coordinator = [&]() -> absl::StatusOr<std::string> {
      coordinator.reset();
      PS_ASSIGN_OR_RETURN(coordinator,
                          EmbeddedCoordinator::Start(*runtime, job.storage, part.all_servers));
      return coordinator->address();
    };
  }
  return launcher.Run(process.cancellation(), process.termination());
}

}  // namespace

Exit StartCluster(Process& process, const TrainFlags& flags, const JobConfig& job,
                  const Variables& variables) {
  const absl::StatusOr<LocalPart> part = FindLocalPart(flags, job, variables);
  if (!part.ok()) return process.Fail(part.status(), Exit::kUsageError);
  const absl::StatusOr<Timeouts> timeouts = Timeouts::FromVariables(ProcessVariable);
  if (!timeouts.ok()) return process.Fail(timeouts.status(), Exit::kUsageError);
  const absl::Status settings = NetworkSettings::FromVariables(ProcessVariable).status();
  if (!settings.ok()) return process.Fail(settings, Exit::kUsageError);
  std::optional<Runtime> runtime;
  if (part->settings.are_tasks || EmbedsCoordinator(job, *part)) {
    const absl::StatusOr<Runtime> started = process.StartRuntime(VariableExceptMetrics);
    if (!started.ok()) return process.Fail(started.status(), Exit::kUsageError);
    runtime.emplace(*started);
  }
  return process.Finish(
      RunCluster(process, flags, job, *part, *timeouts, runtime ? &*runtime : nullptr));
}

}  // namespace parashard
