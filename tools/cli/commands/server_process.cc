#include "tools/cli/commands/server_process.h"

#include "common/concurrency/completion.h"
#include "communicator/cluster/role.h"
#include "communicator/transport/metrics_endpoint.h"

namespace parashard {
namespace {

// Null if there is no --metrics.
absl::StatusOr<std::unique_ptr<MetricsEndpoint>> ExposeMetrics(const Runtime& runtime,
                                                               const ServeFlags& flags) {
  if (!flags.metrics) return nullptr;
  PS_ASSIGN_OR_RETURN(const Endpoint address, At("--metrics", Endpoint::Parse(*flags.metrics)));
  PS_ASSIGN_OR_RETURN(auto endpoint, MetricsEndpoint::Start(address, runtime.metrics));
  runtime.log(endpoint->Announcement());
  return endpoint;
}

}  // namespace

absl::StatusOr<Endpoint> ChooseEndpoint(const ServeFlags& flags) {
  if (!flags.listen.empty()) return At("--listen", Endpoint::Parse(flags.listen));
  const absl::StatusOr<Endpoint> own =
      At("with no --listen HOST:PORT, the address comes from the environment",
         OwnEndpoint(ProcessVariable));
  const absl::StatusOr<std::optional<Endpoint>> listen =
      ReadListen(ProcessVariable, own.value_or(Endpoint()));
  if (!listen.ok()) return listen.status();
  return *listen ? **listen : own;
}

Exit WithRuntime(Process& process, const ServeFlags& flags,
                 absl::FunctionRef<Exit(const Runtime&)> run) {
  const absl::StatusOr<Runtime> runtime =
      process.StartRuntime(flags.metrics ? VariableExceptMetrics : ProcessVariable);
  if (!runtime.ok()) return process.Fail(runtime.status(), Exit::kUsageError);
  const auto metrics = ExposeMetrics(*runtime, flags);
  if (metrics.ok()) return run(*runtime);
  return process.Fail(metrics.status(), absl::IsInvalidArgument(metrics.status())
                                            ? Exit::kUsageError
                                            : Exit::kFailure);
}

std::string ListeningLine(const Endpoint& endpoint) {
  return absl::StrCat("listening on ", endpoint.ToString(), "\n");
}

absl::Status AwaitSignal(Process& process, std::string_view addresses,
                         const Cancellation& failure) {
  PS_RETURN_IF_ERROR(Process::Print(addresses));
  Completion ended(1);
  const Cancellation::Subscription on_signal(
      process.cancellation(), [&](const absl::Status&) { ended.FinishPart(absl::OkStatus()); });
  const Cancellation::Subscription on_failure(
      failure, [&](const absl::Status& why) { ended.FinishPart(why); });
  return ended.Wait();
}

}  // namespace parashard
