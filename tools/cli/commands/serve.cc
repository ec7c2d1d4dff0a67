#include <filesystem>

#include "common/io/url.h"
#include "common/text.h"
#include "communicator/client/server_source.h"
#include "communicator/cluster/own_host.h"
#include "communicator/cluster/role.h"
#include "server/config/defaults.h"
#include "server/server.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/commands/map_watcher.h"
#include "tools/cli/commands/server_process.h"

namespace parashard {
namespace {

// Port 0 stands for the one that the server gets.
absl::StatusOr<Endpoint> ChooseAddress(const ServeFlags& flags, const Endpoint& listened,
                                       const std::string& coordinator) {
  if (!flags.advertise.empty())
    return At("--advertise", Endpoint::Parse(flags.advertise, listened.port));
  if (const auto own = OwnEndpoint(ProcessVariable); own.ok() && flags.listen.empty()) return *own;
  if (listened.host != "0.0.0.0" && listened.host != "::") return listened;
  PS_ASSIGN_OR_RETURN(const std::string host,
                      OwnHostFacing(Role{.coordinator = coordinator}.first_host()));
  return Endpoint{host, listened.port};
}

absl::StatusOr<std::optional<ClusterOptions>> ChooseCluster(const ServeFlags& flags,
                                                            const Endpoint& listened, Logger log) {
  const std::string url = CoordinatorUrl(flags.coordinator);
  if (url.empty()) {
    if (flags.replicas.value_or(1) == 1 && flags.first_servers == 0 && flags.advertise.empty())
      return std::nullopt;
    return Invalid("--replicas, --servers and --advertise are for a cluster. Give its servers one ",
                   "--coordinator: etcd://HOST:PORT/JOB, or the HOST:PORT of one of them.");
  }
  if (flags.first_servers > 0)
    PS_RETURN_IF_ERROR(CheckReplicas(flags.replicas.value_or(1), flags.first_servers));
  ClusterOptions cluster = ClusterOnThisMachine(ProcessVariable);
  PS_ASSIGN_OR_RETURN(cluster.election,
                      At("--coordinator", FindCoordinator(url, ProcessVariable, std::move(log))));
  PS_ASSIGN_OR_RETURN(cluster.address, ChooseAddress(flags, listened, url));
  cluster.first_servers = flags.first_servers;
  if (const auto named = Endpoint::Parse(url); !IsEtcdUrl(url) &&
                                               named->port == cluster.address->port &&
                                               ShareAnAddress(named->host, cluster.address->host)) {
    cluster.election = nullptr;
  }
  return cluster;
}

absl::StatusOr<ServerOptions> ChooseOptions(const ServeFlags& flags, const Endpoint& endpoint) {
  ServerOptions options{.allowed_folders = flags.allowed_folders,
                        .storage = {.dir = flags.dir,
                                    .durability = flags.durability,
                                    .replicas = flags.replicas.value_or(1)}};
  if (flags.memory) {
    const absl::StatusOr<uint64_t> memory = StorageSettings::ParseMemory(*flags.memory);
    if (!memory.ok()) return Invalid("--memory ", memory.status().message());
    options.storage.memory = *memory;
  }
  if (options.storage.has_log() && flags.dir.empty() && endpoint.port == 0) {
    return Invalid("with port 0, --durability log and fsync need --dir, a folder for the log");
  }
  if (options.allowed_folders.empty()) options.allowed_folders = {"."};
  for (std::string& folder : options.allowed_folders) {
    if (IsUrl(folder)) {
      PS_RETURN_IF_ERROR(At("--allow-dir", S3Url::Parse(folder)).status());
      continue;
    }
    std::error_code error;
    folder = std::filesystem::absolute(folder, error).lexically_normal();
    if (error) return absl::ErrnoToStatus(error.value(), "cannot locate the folder of --allow-dir");
  }
  ApplyHostDefaults(options, HostShare::Of(endpoint));
  return options;
}

absl::Status RunServer(Process& process, const Runtime& runtime, const Endpoint& endpoint,
                       ServerOptions options) {
  ConfigureServerProcess(options);
  // Clients can find a server again only at a fixed address.
  StorageSettings& storage = options.storage;
  if (storage.dir.empty() && storage.durability != Durability::kNone && endpoint.port != 0) {
    const absl::StatusOr<std::string> folder = DefaultServerFolder(endpoint, ProcessVariable);
    if (!folder.ok()) {
      return Refused(
          folder.status().message(),
          ". Name a folder for the tables with --dir, or keep none with --durability none.");
    }
    storage.dir = *folder;
    runtime.log(absl::StrCat("the tables are kept in ", storage.dir,
                             " (--dir names another folder, and --durability none keeps nothing)"));
    process.console().Flush();
  }
  PS_ASSIGN_OR_RETURN(const auto server, Server::Start(runtime, endpoint, options));
  absl::Status status = AwaitSignal(process, ListeningLine(server->endpoint()), server->failure());
  server->Drain();
  status.Update(server->failure().status());
  return status;
}

}  // namespace

Exit Serve(Process& process, const ServeFlags& flags) {
  if (flags.follow || flags.http) return ServeModel(process, flags);
  const absl::StatusOr<Endpoint> endpoint = ChooseEndpoint(flags);
  if (!endpoint.ok()) return process.Fail(endpoint.status(), Exit::kUsageError);
  absl::StatusOr<ServerOptions> options = ChooseOptions(flags, *endpoint);
  if (!options.ok()) return process.Fail(options.status(), Exit::kUsageError);
  options->termination = &process.termination();
  return WithRuntime(process, flags, [&](const Runtime& runtime) {
    const auto cluster = ChooseCluster(flags, *endpoint, runtime.log);
    if (!cluster.ok()) return process.Fail(cluster.status(), Exit::kUsageError);
    options->cluster = *cluster;
    return process.Finish(RunServer(process, runtime, *endpoint, *options));
  });
}

}  // namespace parashard
