#include "server/job_server.h"

#include <csignal>

#include "common/os/environment.h"
#include "common/os/signals.h"
#include "coordinator/membership.h"
#include "server/config/defaults.h"

namespace parashard {

std::string ServerFolderIn(const std::string& dir, size_t index, size_t count) {
  return dir.empty() ? "" : absl::StrCat(dir, "/server-", index, "-of-", count);
}

absl::Status ServeJob(const Runtime& runtime, const Role& role, ServerOptions options,
                      Cancellation& cancellation, const JobServerHooks& hooks) {
  options.storage.dir = ServerFolderIn(options.storage.dir, role.rank, role.servers.size());
  ApplyHostDefaults(options, HostShare::Of(role, ProcessVariable));
  ConfigureServerProcess(options);
  // It joins while it recovers, so that the job sees it alive however long that takes.
  Membership membership(runtime, role, cancellation);
  bool has_listened = false;
  options.is_job_member = true;
  options.on_listening = [&](uint64_t lineage) {
    has_listened = true;
    membership.StartJoin(lineage);
  };
  const auto server = Server::Start(runtime, role.listen_endpoint(), options);
  if (!server.ok()) {
    absl::Status failure = server.status();
    if (absl::IsDataLoss(failure) || (absl::IsNotFound(failure) && has_listened)) {
      failure = Refused(failure.message(), ". To go on from the last checkpoint, remove ",
                        options.storage.dir, " and ", hooks.how_to_resume);
    }
    cancellation.Cancel(failure);
    return membership.Leave(failure);
  }
  if (hooks.on_serving) hooks.on_serving((*server)->endpoint());
  // Trying again would hit the same full or broken disk, so the job ends.
  const Cancellation::Subscription end_job(
      (*server)->failure(), [&](const absl::Status& why) { cancellation.Cancel(why); });
  const absl::Status joined = membership.AwaitJoined();
  const absl::Status outcome = joined.ok() ? membership.AwaitEnd() : joined;
  // parashard's launcher ends the job when a server exits. Other supervisors restart the server.
  const bool has_launcher = !ProcessVariable("PADDLE_GLOBAL_RANK").empty();
  if (IsStoppedBy(outcome, SIGTERM) && options.storage.has_log() && !has_launcher) {
    (*server)->Drain();
    runtime.log(
        absl::StrCat(role.name(), " has stopped. Its job waits for it to be started again"));
    return (*server)->failure().status();
  }
  return membership.Leave(outcome);
}

}  // namespace parashard
