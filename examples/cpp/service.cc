// A server that counts its requests, and a client that sends it three.
//
//   echo 127.0.0.1 30050 > ip_config.txt
//   bazel-bin/examples/cpp/service server ip_config.txt &
//   bazel-bin/examples/cpp/service client ip_config.txt

#include "communicator/rpc/service_client.h"
#include "communicator/rpc/service_server.h"
#include "examples/cpp/main.h"

namespace {

using parashard::Buffer;
using parashard::Frames;

constexpr int64_t kCount = 1;

absl::Status Serve(const parashard::Runtime& runtime, const parashard::IpConfig& config) {
  PS_ASSIGN_OR_RETURN(const auto server, parashard::ServiceServer::Bind(
                                             runtime, config, {.server_id = 0, .client_count = 1}));
  int requests = 0;
  const auto count = [&](const parashard::ServiceRequest&) {
    return Frames{Buffer::CopyOf(absl::StrCat("request ", ++requests))};
  };
  return server->Run({{kCount, count}});
}

absl::Status Ask(const parashard::Runtime& runtime, const parashard::IpConfig& config) {
  PS_ASSIGN_OR_RETURN(const auto client, parashard::ServiceClient::Connect(runtime, config));
  const parashard::ServiceClient::Outgoing request{.server_id = 0, .service = kCount};
  PS_ASSIGN_OR_RETURN(const auto replies, client->Call({request, request, request}));
  for (const auto& reply : replies) {
    PS_ASSIGN_OR_RETURN(const Frames frames, reply.result);
    std::cout << frames[0].view() << '\n';
  }
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  return RunExample([&](const parashard::Runtime& runtime) {
    if (argc != 3) return absl::InvalidArgumentError("usage: service server|client IP_CONFIG");
    PS_ASSIGN_OR_RETURN(const auto config, parashard::IpConfig::Read(argv[2], 1));
    return (std::string_view(argv[1]) == "server" ? Serve : Ask)(runtime, config);
  });
}
