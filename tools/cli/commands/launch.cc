#include <unistd.h>

#include <utility>

#include "tools/cli/commands/commands.h"
#include "tools/launch/launch_flags.h"
#include "tools/launch/launcher.h"

namespace parashard {

Exit Launch(Process& process, const LaunchFlags& flags) {
  absl::StatusOr<LaunchSettings> settings =
      ReadLaunchFlags(flags.values, flags.program, ProcessVariable);
  if (!settings.ok()) return process.Fail(settings.status(), Exit::kUsageError);
  // This also checks the variables that the processes will read, and makes their secret.
  const absl::StatusOr<Runtime> runtime = process.StartRuntime(VariableExceptMetrics);
  if (!runtime.ok()) return process.Fail(runtime.status(), Exit::kUsageError);
  const Launcher launcher{*std::move(settings), runtime->timeouts.peer, runtime->log, &*runtime};
  absl::Status ran = launcher.Run(process.cancellation(), process.termination());
  if (ran.ok()) return Exit::kSuccess;
  const std::string& program = flags.program[0];
  if (absl::IsNotFound(ran) && program.find('/') == program.npos &&
      access(program.c_str(), F_OK) == 0) {
    ran = Invalid(ran.message(), ". For the one in this folder, write ./", program);
  }
  return process.Fail(ran, absl::IsInvalidArgument(ran) ? Exit::kUsageError : Exit::kFailure);
}

}  // namespace parashard
