#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "communicator/rpc/service_client.h"
#include "communicator/rpc/service_server.h"
#include "python/binding/module.h"
#include "python/binding/support/frames.h"
#include "python/binding/support/handles.h"

namespace parashard::python {
namespace {

using Client = Hosted<ServiceClient, &ServiceClient::Abort>;

void Serve(const IpConfig& config, uint32_t server_id, uint32_t client_count, bool keep_alive,
           const std::vector<int64_t>& services, nb::handle handler) {
  ServiceServer::Handlers handlers;
  for (const int64_t service : services) {
    handlers[service] = [=](ServiceRequest request) {
      // If it raises KeyboardInterrupt or the like, the server's interrupt then ends the server.
      return CallHandler(handler, {service}, std::move(request.arguments), Handling::kSerial);
    };
  }
  std::unique_ptr<Host> host = Unwrap(Host::Start());
  Blocking([&](const Interrupt& interrupt) -> absl::Status {
    const std::unique_ptr<Host> own = std::move(host);
    PS_ASSIGN_OR_RETURN(
        const auto server,
        ServiceServer::Bind(own->runtime(), config, {server_id, client_count, keep_alive}));
    return server->Run(handlers, interrupt);
  });
}

void Stop(const IpConfig& config) {
  const std::unique_ptr<Host> host = Unwrap(Host::Start());
  Blocking(
      [&](const Interrupt& interrupt) { return StopServers(host->runtime(), config, interrupt); });
}

// The server, the service, and the frames or else the exception.
nb::tuple ToTuple(const ServiceClient::Reply& reply) {
  const nb::object result =
      reply.result.ok() ? ToList(*reply.result) : ToException(reply.result.status());
  return nb::make_tuple(reply.server_id, reply.service, result);
}

void SendRequest(const Client& self, int64_t server_id, int64_t service, const nb::list& objects,
                 bool is_one_way) {
  Frames frames = ToFrames(objects, /*may_change=*/true);
  self.Use([&](ServiceClient& client, const Interrupt& interrupt) {
    return client.Send({server_id, service, std::move(frames), is_one_way}, interrupt);
  });
}

nb::object Receive(const Client& self, double timeout) {
  const auto reply = self.Use([&](ServiceClient& client, const Interrupt& interrupt) {
    return client.Receive({Seconds(timeout), interrupt});
  });
  return reply ? nb::object(ToTuple(*reply)) : nb::none();
}

nb::list CallServers(const Client& self,
                     const std::vector<std::tuple<int64_t, int64_t, nb::list>>& calls,
                     double timeout) {
  std::vector<ServiceClient::Outgoing> requests;
  requests.reserve(calls.size());
  for (const auto& [server_id, service, objects] : calls) {
    requests.push_back({server_id, service, ToFrames(objects, /*may_change=*/false)});
  }
  const auto replies = self.Use([&](ServiceClient& client, const Interrupt& interrupt) {
    return client.Call(std::move(requests), {TimeLimit(timeout), interrupt});
  });
  nb::list results;
  for (const ServiceClient::Reply& reply : replies) results.append(ToTuple(reply));
  return results;
}

template <absl::Status (ServiceClient::*kMethod)(const Interrupt&)>
void Await(const Client& self) {
  self.Use([](ServiceClient& client, const Interrupt& interrupt) {
    return (client.*kMethod)(interrupt);
  });
}

}  // namespace

void DefineServices(nb::module_& module) {
  nb::class_<IpConfig>(module, "IpConfig")
      .def("__init__",
           [](IpConfig* self, const nb::bytes& text, const std::string& path, uint32_t servers) {
             new (self)
                 IpConfig(Unwrap(IpConfig::Parse({text.c_str(), text.size()}, path, servers)));
           })
      .def("servers", [](const IpConfig& self) {
        nb::list servers;
        for (const Endpoint& one : self.servers) servers.append(nb::make_tuple(one.host, one.port));
        return servers;
      });

  module.def("serve", Serve);
  module.def("stop_servers", Stop);

  nb::class_<Client>(module, "Client")
      .def("__init__",
           [](Client* self, const IpConfig& config, int64_t group_id) {
             new (self) Client([&](const Runtime& runtime, const Interrupt& interrupt) {
               return ServiceClient::Connect(runtime, config, group_id, interrupt);
             });
           })
      .def("rank_and_size",
           [](const Client& self) {
             return nb::make_tuple(self.object().id(), self.object().group_size());
           })
      .def("pick_server", [](const Client& self,
                             int64_t machine) { return Unwrap(self.object().PickServer(machine)); })
      .def("expects_reply", [](const Client& self) { return self.object().expects_reply(); })
      .def("peer_timeout", [](const Client& self) { return self.runtime().timeouts.peer.count(); })
      .def("send", SendRequest)
      .def("receive", Receive)
      .def("take_one_way_reply",
           [](const Client& self) {
             const auto reply = self.object().TakeOneWayReply();
             return reply ? nb::object(ToTuple(*reply)) : nb::none();
           })
      .def("stop_servers", Await<&ServiceClient::StopServers>)
      .def("call", CallServers)
      .def("flush", Await<&ServiceClient::Flush>)
      .def("barrier", Await<&ServiceClient::Barrier>)
      .def("close", &Client::Close);
}

}  // namespace parashard::python
