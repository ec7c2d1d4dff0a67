#pragma once

#include <memory>
#include <vector>

#include "common/cancellation.h"
#include "communicator/client/table_client.h"
#include "server/server.h"
#include "tests/support/fake_world.h"
#include "tests/support/matchers.h"

namespace parashard {

// Servers in a fake world.
struct FakeCluster {
  struct Client {
    Client(FakeWorld::Process& process, const std::vector<Endpoint>& servers,
           TableClientOptions options)
        : process(process), tables(process.runtime, servers, cancellation, options) {}

    FakeWorld::Process& process;
    Cancellation cancellation;
    TableClient tables;
  };

  explicit FakeCluster(uint16_t server_count, Faults faults = {},
                       const TableServiceOptions& options = {.lanes = 3})
      : world(faults) {
    for (uint16_t i = 0; i < server_count; ++i) {
      endpoints.push_back({"host", static_cast<uint16_t>(1000 + i)});
      processes.push_back(&world.NewProcess());
      servers.push_back(Must(Server::Start(processes[i]->runtime, endpoints[i], options)));
    }
  }

  std::unique_ptr<Client> NewClient(TableClientOptions options = {}) {
    return std::make_unique<Client>(world.NewProcess(), endpoints, options);
  }

  FakeWorld world;
  std::vector<Endpoint> endpoints;
  std::vector<FakeWorld::Process*> processes;
  std::vector<std::unique_ptr<Server>> servers;
};

}  // namespace parashard
