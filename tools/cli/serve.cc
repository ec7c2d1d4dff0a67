#include <filesystem>
#include <thread>

#include "common/allocator.h"
#include "common/completion.h"
#include "communicator/cluster/role.h"
#include "server/server.h"
#include "tools/cli/commands.h"

namespace parashard {
namespace {

absl::StatusOr<Endpoint> ChooseEndpoint(const ServeFlags& flags) {
  if (!flags.listen.empty()) return At("--listen", Endpoint::Parse(flags.listen));
  return At("with no --listen HOST:PORT, the address comes from the environment",
            OwnEndpoint(ProcessVariable));
}

absl::StatusOr<ServerOptions> ChooseOptions(const ServeFlags& flags) {
  ServerOptions options{.lanes = DefaultLanes(),
                        .allowed_folders = flags.allowed_folders,
                        .storage = {.dir = flags.dir, .durability = flags.durability}};
  if (flags.memory) {
    const absl::StatusOr<uint64_t> memory = StorageSettings::ParseMemory(*flags.memory);
    if (!memory.ok()) return Invalid("--memory ", memory.status().message());
    options.storage.memory = *memory;
  }
  if (options.storage.has_log() && flags.dir.empty()) {
    return Invalid("--durability log and fsync need --dir, a folder for the log");
  }
  if (options.allowed_folders.empty()) options.allowed_folders = {"."};
  for (std::string& folder : options.allowed_folders) {
    std::error_code error;
    folder = std::filesystem::absolute(folder, error).lexically_normal();
    if (error) return absl::ErrnoToStatus(error.value(), "cannot locate the folder of --allow-dir");
  }
  return options;
}

absl::Status ServeUntilSignalled(Process& process, const Runtime& runtime, const Endpoint& endpoint,
                                 const ServerOptions& options) {
  if (options.storage.memory > 0) MakeAllocatorFrugal();
  PS_ASSIGN_OR_RETURN(const auto server, Server::Start(runtime, endpoint, options));
  PS_RETURN_IF_ERROR(
      Process::Print(absl::StrCat("listening on ", server->endpoint().ToString(), "\n")));
  Completion ended(1);
  const Cancellation::Subscription on_signal(
      process.cancellation(), [&](const absl::Status&) { ended.FinishPart(absl::OkStatus()); });
  const Cancellation::Subscription on_failure(
      server->failure(), [&](const absl::Status& why) { ended.FinishPart(why); });
  absl::Status outcome = ended.Wait();
  // Its clients hear why with their next heartbeat.
  if (!outcome.ok()) std::this_thread::sleep_for(2 * runtime.timeouts.heartbeat());
  return outcome;
}

}  // namespace

Exit Serve(Process& process, const ServeFlags& flags) {
  const absl::StatusOr<Endpoint> endpoint = ChooseEndpoint(flags);
  if (!endpoint.ok()) return process.Fail(endpoint.status(), Exit::kWrongCall);
  const absl::StatusOr<ServerOptions> options = ChooseOptions(flags);
  if (!options.ok()) return process.Fail(options.status(), Exit::kWrongCall);
  const absl::StatusOr<Runtime> runtime = process.StartRuntime();
  if (!runtime.ok()) return process.Fail(runtime.status(), Exit::kWrongCall);
  const absl::Status served = ServeUntilSignalled(process, *runtime, *endpoint, *options);
  return served.ok() ? Exit::kSuccess : process.Fail(served);
}

}  // namespace parashard
