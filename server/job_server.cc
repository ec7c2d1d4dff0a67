#include "server/job_server.h"

#include <csignal>

#include "common/hash.h"
#include "common/os/environment.h"
#include "common/os/signals.h"
#include "communicator/client/server_source.h"
#include "coordinator/election/fixed_leader.h"
#include "coordinator/membership.h"
#include "server/config/defaults.h"

namespace parashard {

namespace {

// A job that has replicas but names no coordinator has one embedded in server 0.
absl::StatusOr<std::optional<ClusterOptions>> ClusterOf(const Role& role, uint32_t replicas,
                                                        std::shared_ptr<Election> election) {
  if (election == nullptr && replicas == 1) return std::nullopt;
  const uint32_t listed = role.is_listed ? role.servers.size() : 0;
  if (role.is_listed) PS_RETURN_IF_ERROR(CheckReplicas(replicas, listed));
  if (election == nullptr && role.rank != 0) election = FixedLeader(role.servers[0]);
  ClusterOptions cluster = ClusterOnThisMachine(ProcessVariable);
  cluster.election = std::move(election);
  cluster.first_servers = listed;
  cluster.address = role.servers[role.rank];
  cluster.job = HashBytes(role.job_id) | 1;
  if (role.is_listed) cluster.server_list = HashBytes(JoinEndpoints(role.servers)) | 1;
  return cluster;
}

}  // namespace

std::string ServerFolderIn(const std::string& dir, size_t index, size_t count) {
  return dir.empty() ? "" : absl::StrCat(dir, "/server-", index, "-of-", count);
}

absl::Status ServeJob(const Runtime& runtime, const Role& role, ServerOptions options,
                      Cancellation& cancellation, const JobServerHooks& hooks) {
  const Endpoint& own = role.servers[role.rank];
  std::string& dir = options.storage.dir;
  dir = role.is_listed || dir.empty() ? ServerFolderIn(dir, role.rank, role.servers.size())
                                      : absl::StrCat(dir, "/server-", own.host, "-", own.port);
  PS_ASSIGN_OR_RETURN(const ServerSource source, ServerSource::Of(role, runtime.log));
  PS_ASSIGN_OR_RETURN(options.cluster,
                      ClusterOf(role, options.storage.replicas, source.coordinator));
  const bool is_replaceable = options.cluster && options.cluster->election != nullptr;
  ApplyHostDefaults(options, HostShare::Of(role, ProcessVariable));
  ConfigureServerProcess(options);
  // It joins while it recovers, so that the job sees it alive however long that takes.
  Membership membership(runtime, role, cancellation, source.coordinator);
  bool has_listened = false;
  options.is_job_member = true;
  options.on_listening = [&](uint64_t lineage) {
    has_listened = true;
    membership.StartJoin(lineage, is_replaceable);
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
  // Unless the job itself has failed, it goes on with the other servers.
  if (is_replaceable && !outcome.ok() && !absl::IsAborted(outcome)) {
    (*server)->Drain();
    return IsStoppedBy(outcome, SIGTERM) && !has_launcher ? absl::OkStatus()
                                                          : At(role.name(), outcome);
  }
  if (IsStoppedBy(outcome, SIGTERM) && options.storage.has_log() && !has_launcher) {
    (*server)->Drain();
    runtime.log(
        absl::StrCat(role.name(), " has stopped. Its job waits for it to be started again"));
    return (*server)->failure().status();
  }
  return membership.Leave(outcome);
}

}  // namespace parashard
