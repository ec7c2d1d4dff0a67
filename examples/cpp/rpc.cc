// Each worker has its neighbour greet it.
//
//   parashard launch --run_mode rpc --nproc_per_node 2 bazel-bin/examples/cpp/rpc

#include "communicator/rpc/rpc_worker.h"
#include "examples/cpp/main.h"

namespace {

using parashard::Buffer;
using parashard::Frames;
using parashard::RpcWorker;

absl::StatusOr<Frames> Greet(RpcWorker& self, const Frames& arguments) {
  if (arguments.size() != 1) return absl::InvalidArgumentError("greet takes one name");
  return Frames{Buffer::CopyOf(absl::StrCat(self.self().name, " greets ", arguments[0].view()))};
}

absl::Status Run(const parashard::Runtime& runtime) {
  PS_ASSIGN_OR_RETURN(const auto settings, parashard::PeerSettings::ForRpc({}));
  const std::string name = absl::StrCat("worker", *settings.rank);
  PS_ASSIGN_OR_RETURN(const auto worker,
                      RpcWorker::Start(runtime, name, settings, {{"greet", Greet}}));
  const std::string& neighbour = worker->workers()[(*settings.rank + 1) % *settings.size].name;
  PS_ASSIGN_OR_RETURN(const Frames greeting,
                      worker->Call(neighbour, "greet", {Buffer::CopyOf(name)}));
  std::cout << greeting[0].view() << '\n';
  return worker->Shutdown();
}

}  // namespace

int main() { return RunExample(Run); }
