#include <filesystem>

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

absl::Status ServeUntilSignalled(Process& process, const Runtime& runtime, const Endpoint& endpoint,
                                 std::vector<std::string> allowed_folders) {
  if (allowed_folders.empty()) allowed_folders = {"."};
  for (std::string& folder : allowed_folders) {
    std::error_code error;
    folder = std::filesystem::absolute(folder, error).lexically_normal();
    if (error) return absl::ErrnoToStatus(error.value(), "cannot locate the folder of --allow-dir");
  }
  PS_ASSIGN_OR_RETURN(const auto server,
                      Server::Start(runtime, endpoint,
                                    {.lanes = DefaultLanes(), .allowed_folders = allowed_folders}));
  PS_RETURN_IF_ERROR(
      Process::Print(absl::StrCat("listening on ", server->endpoint().ToString(), "\n")));
  Completion signalled(1);
  const Cancellation::Subscription subscription(
      process.cancellation(), [&](const absl::Status&) { signalled.FinishPart(absl::OkStatus()); });
  return signalled.Wait();
}

}  // namespace

Exit Serve(Process& process, const ServeFlags& flags) {
  const absl::StatusOr<Endpoint> endpoint = ChooseEndpoint(flags);
  if (!endpoint.ok()) return process.Fail(endpoint.status(), Exit::kWrongCall);
  const absl::StatusOr<Runtime> runtime = process.StartRuntime();
  if (!runtime.ok()) return process.Fail(runtime.status(), Exit::kWrongCall);
  const absl::Status served =
      ServeUntilSignalled(process, *runtime, *endpoint, flags.allowed_folders);
  return served.ok() ? Exit::kSuccess : process.Fail(served);
}

}  // namespace parashard
