#include "tools/bench/table/table_system.h"

#include <unistd.h>

#include <ctime>
#include <fstream>
#include <optional>
#include <thread>
#include <utility>

#include "absl/strings/strip.h"
#include "communicator/client/table_client.h"
#include "communicator/transport/security/secret.h"
#include "communicator/transport/zmq/zmq_network.h"

namespace parashard {

TableSpec BenchSpec() {
  return {"bench", kBenchDim, Optimizer::Default(OptimizerKind::kRowwiseAdagrad),
          Initializer::Uniform(-0.01F, 0.01F, 0)};
}

absl::StatusOr<ServerProcess> ServerProcess::Start(Command command) {
  PS_ASSIGN_OR_RETURN(Pipe output, Pipe::Create());
  command.descriptors[STDOUT_FILENO] = output.write_end.get();
  PS_ASSIGN_OR_RETURN(auto process, Subprocess::Start(command));
  output.write_end.Close();
  std::string line;
  for (char c = 0; read(output.read_end.get(), &c, 1) == 1 && c != '\n';) line += c;
  PS_ASSIGN_OR_RETURN(Endpoint endpoint,
                      At(command.arguments[0] + " did not start",
                         Endpoint::Parse(absl::StripPrefix(line, "listening on "))));
  return ServerProcess{std::move(process), std::move(endpoint)};
}

absl::StatusOr<double> ServerProcess::Bytes(std::string_view field) const {
  std::ifstream status(absl::StrCat("/proc/", process->pid(), "/status"));
  std::string word;
  while (status >> word && word != field) {
  }
  if (double kibibytes = 0; status >> kibibytes) return kibibytes * 1024;
  return absl::NotFoundError(absl::StrCat("the server's status has no ", field));
}

absl::StatusOr<Seconds> ServerProcess::CpuTime() const {
  clockid_t clock = 0;
  timespec time{};
  if (clock_getcpuclockid(process->pid(), &clock) != 0 || clock_gettime(clock, &time) != 0) {
    return absl::UnavailableError("the server has ended");
  }
  return Seconds(time.tv_sec + time.tv_nsec / 1e9);
}

absl::StatusOr<Seconds> ServerProcess::AwaitIdle() const {
  constexpr Seconds kPollInterval(0.1);
  PS_ASSIGN_OR_RETURN(const Seconds start, CpuTime());
  for (Seconds before = start;;) {
    std::this_thread::sleep_for(kPollInterval);
    PS_ASSIGN_OR_RETURN(const Seconds used, CpuTime());
    if (used - std::exchange(before, used) < kPollInterval / 20) return used - start;
  }
}

absl::StatusOr<std::unique_ptr<ParashardSystem>> ParashardSystem::Start(
    const std::string& program, const std::vector<std::string>& flags, Route route) {
  const bool is_trusted = route == Route::kTrusted;
  const NetworkSettings settings{RandomSecret(),
                                 is_trusted ? Security::kTrusted : Security::kEncrypted,
                                 /*use_ipc=*/route == Route::kOneHost};
  PS_ASSIGN_OR_RETURN(ReservedPort port, ReservedPort::Take());
  PS_ASSIGN_OR_RETURN(auto network, StartZmqNetwork(settings));
  std::unique_ptr<ParashardSystem> system(new ParashardSystem(std::move(port), std::move(network)));
  system->command_ = {
      {program, "serve", "--listen", absl::StrCat("127.0.0.1:", system->port_.port)},
      {{"PARASHARD_SECRET", settings.secret},
       {"PARASHARD_SECURITY", is_trusted ? "trusted" : "encrypted"},
       {"PARASHARD_TRANSPORT", settings.use_ipc ? "" : "tcp"}}};
  // On its fixed port it would otherwise keep a log, in the user's home folder.
  if (std::ranges::count(flags, "--dir") == 0) {
    system->command_.arguments.emplace_back("--durability=none");
  }
  std::ranges::copy(flags, std::back_inserter(system->command_.arguments));
  PS_RETURN_IF_ERROR(system->Restart());
  PS_RETURN_IF_ERROR(system->client_.CreateTable(system->table_));
  return system;
}

ParashardSystem::ParashardSystem(ReservedPort port, std::unique_ptr<Network> network)
    : port_(std::move(port)),
      network_(std::move(network)),
      runtime_{*network_, clock_, files_, Timeouts(), [](std::string_view) {}},
      client_(runtime_, {{"127.0.0.1", port_.port}}, cancellation_) {}

std::unique_ptr<TableClient> ParashardSystem::NewClient() {
  return std::make_unique<TableClient>(runtime_, std::vector{server_.endpoint}, cancellation_);
}

absl::Status ParashardSystem::Restart() {
  server_.process.reset();
  PS_ASSIGN_OR_RETURN(server_, ServerProcess::Start(command_));
  return absl::OkStatus();
}

}  // namespace parashard
