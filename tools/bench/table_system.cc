#include "tools/bench/table_system.h"

#include <unistd.h>

#include <optional>
#include <utility>

#include "absl/strings/strip.h"
#include "communicator/client/table_client.h"
#include "communicator/transport/secret.h"
#include "communicator/transport/zmq_network.h"

namespace parashard {
namespace {

class ParashardSystem final : public TableSystem {
 public:
  ParashardSystem(ServerProcess server, std::unique_ptr<Network> network)
      : server_(std::move(server)),
        network_(std::move(network)),
        runtime_{*network_, clock_, files_, Timeouts(), [](std::string_view) {}},
        client_(runtime_, {server_.endpoint}, cancellation_) {}

  absl::Status CreateTable() { return client_.CreateTable(table_); }

  void Select(std::span<const Key> keys) override { keys_.emplace(table_, keys); }
  absl::Status Pull(std::span<float> weights) override {
    return client_.Pull(*keys_, Missing::kInitialValue, weights);
  }
  absl::Status Push(std::span<const float> gradients) override {
    return client_.Push(*keys_, gradients);
  }
  pid_t server_pid() const override { return server_.process->pid(); }

 private:
  const TableSpec table_ = BenchTable();
  const ServerProcess server_;
  const std::unique_ptr<Network> network_;
  SteadyClock clock_;
  PosixFileSystem files_;
  const Runtime runtime_;
  Cancellation cancellation_;
  TableClient client_;
  std::optional<TableKeys> keys_;
};

}  // namespace

TableSpec BenchTable() {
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

absl::StatusOr<std::unique_ptr<TableSystem>> StartParashard(const std::string& program) {
  const NetworkSettings settings{RandomSecret(), Security::kTrusted, /*use_ipc=*/false};
  const Command serve{{program, "serve", "--listen", "127.0.0.1:0"},
                      {{"PARASHARD_SECRET", settings.secret},
                       {"PARASHARD_SECURITY", "trusted"},
                       {"PARASHARD_TRANSPORT", "tcp"}}};
  PS_ASSIGN_OR_RETURN(ServerProcess server, ServerProcess::Start(serve));
  PS_ASSIGN_OR_RETURN(auto network, StartZmqNetwork(settings));
  auto system = std::make_unique<ParashardSystem>(std::move(server), std::move(network));
  PS_RETURN_IF_ERROR(system->CreateTable());
  return system;
}

}  // namespace parashard
