#include <algorithm>
#include <cmath>
#include <optional>
#include <string>

#include "common/json.h"
#include "common/os/out_of_memory.h"
#include "common/text.h"
#include "nlohmann/json.hpp"
#include "server/job_server.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/commands/python_host.h"
#include "tools/cli/commands/score_output.h"
#include "tools/cli/commands/start_cluster.h"
#include "worker/config/job_config.h"
#include "worker/trainer.h"

namespace parashard {
namespace {

using Json = nlohmann::ordered_json;

double Rate(const TrainResult& result) {
  return result.samples / std::max(result.time.count(), 1e-6);
}

std::string ResultAsText(const JobConfig& job, const TrainResult& result) {
  std::string text = absl::StrCat(
      "train: ", Counted(result.samples, "sample"), " in ", FormatSeconds(result.time), " (",
      WithCommas(std::llround(Rate(result))), " a second), loss ", FormatMetric(result.loss), "\n");
  if (const std::optional<ValidationResult>& kept = result.validation) {
    absl::StrAppend(&text, "validation: ", ScoresAsText(job, kept->scores), ", after epoch ",
                    kept->epoch, "\n");
  }
  if (result.test) absl::StrAppend(&text, "test:  ", ScoresAsText(job, *result.test), "\n");
  if (!job.checkpoint.dir.empty()) absl::StrAppend(&text, "model: ", job.checkpoint.dir, "\n");
  if (!job.report_dir.empty()) absl::StrAppend(&text, "report: ", job.report_dir, "/report.html\n");
  return text;
}

std::string ResultAsJson(const JobConfig& job, const TrainResult& result) {
  Json json;
  json["train"] = {{"samples", result.samples},
                   {"seconds", result.time.count()},
                   {"samples_per_second", Rate(result)},
                   {"loss", OrNull(result.loss)}};
  if (result.validation) {
    json["validation"] = ScoresAsJson(job, result.validation->scores);
    json["validation"]["epoch"] = result.validation->epoch;
  }
  if (result.test) json["test"] = ScoresAsJson(job, *result.test);
  json["checkpoint"] = job.checkpoint.dir.empty() ? Json(nullptr) : Json(job.checkpoint.dir);
  return JsonText(json) + "\n";
}

// Serves until the job ends.
absl::Status RunAsServer(Process& process, const Runtime& runtime, const Role& role,
                         const JobConfig& job) {
  ServerOptions options{.storage = job.storage, .termination = &process.termination()};
  for (const std::string& folder : {job.checkpoint.dir, job.checkpoint.init_from}) {
    if (!folder.empty()) options.allowed_folders.push_back(folder);
  }
  const auto announce = [&](const Endpoint& endpoint) {
    if (process.has_launcher()) return;
    runtime.log(absl::StrCat(role.name(), " is listening on ", endpoint.ToString()));
  };
  return ServeJob(runtime, role, options, process.cancellation(), {"add --resume.", announce});
}

absl::Status RunAsTrainer(Process& process, const Runtime& runtime, const Role& role,
                          const JobConfig& job, const TrainFlags& flags) {
  SetMemoryAdvice(kTrainerMemoryAdvice);
  const TrainerOptions options{
      .cancellation = process.cancellation(),
      .termination = process.termination(),
      .resume = flags.resume,
      .has_launcher = process.has_launcher(),
      .view = [&](const Progress& progress) { process.console().Show(progress); },
      .on_left = [&] { process.launcher().ReportLeaving(); }};
  PS_ASSIGN_OR_RETURN(const std::optional<TrainResult> own,
                      RunTrainer(runtime, role, job, options));
  if (!own) return absl::OkStatus();
  const TrainResult& result = *own;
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
  const char* cause =
      ProcessVariable("TRAINING_ROLE").empty() ? "PADDLE_PSERVERS_IP_PORT_LIST" : "TRAINING_ROLE";
  return Invalid(
      cause, " makes this process one of ", Counted(role.servers.size(), "server"), " and ",
      Counted(role.trainer_count, "trainer"),
      ", which --server_num and --trainer_num contradict. Unset it to start a local cluster.");
}

Exit RunRole(Process& process, const TrainFlags& flags, const Role& role, const JobConfig& job) {
  if (const absl::Status fits = CheckFlagsFit(flags, role); !fits.ok())
    return process.Fail(fits, Exit::kUsageError);
  const absl::StatusOr<Runtime> runtime = process.StartRuntime();
  if (!runtime.ok()) return process.Fail(runtime.status(), Exit::kUsageError);
  return process.Finish(role.is_server ? RunAsServer(process, *runtime, role, job)
                                       : RunAsTrainer(process, *runtime, role, job, flags));
}

}  // namespace

Exit Train(Process& process, const TrainFlags& flags) {
  const Variables variables = [&](const std::string& name) {
    return flags.ignores_engine && name == "PARASHARD_ENGINE" ? "none" : ProcessVariable(name);
  };
  const absl::StatusOr<JobConfig> job = LoadJob(process, flags.job, flags.overrides);
  if (!job.ok()) return process.Fail(job.status(), Exit::kUsageError);
  const absl::StatusOr<std::optional<Role>> role = Role::FromVariables(variables);
  if (!role.ok()) return process.Fail(role.status(), Exit::kUsageError);
  if (!process.has_launcher()) {
    for (const std::string& notice : job->notices) process.console().Log(notice);
  }
  if (*role) return RunRole(process, flags, **role, *job);
  return StartCluster(process, flags, *job, variables);
}

}  // namespace parashard
