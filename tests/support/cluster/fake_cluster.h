#pragma once

#include <memory>
#include <vector>

#include "common/concurrency/cancellation.h"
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

  // Each server gets a folder of its own under that of `options`.
  explicit FakeCluster(uint16_t server_count, Faults faults = {},
                       ServerOptions options = {.worker_threads = 3})
      : options(std::move(options)), world(faults), servers(server_count) {
    // With nothing lost, resends would only keep slow servers busy.
    if (faults.drop == 0 && !this->options.storage.dir.empty())
      world.timeouts.resend = Seconds(1e6);
    for (uint16_t i = 0; i < server_count; ++i) {
      endpoints.push_back({"host", static_cast<uint16_t>(1000 + i)});
      processes.push_back(&world.NewProcess());
      Must(Start(i));
    }
  }

  std::string FolderOf(size_t server) const {
    return options.storage.dir.empty() ? "" : absl::StrCat(options.storage.dir, "/", server);
  }

  absl::Status Start(size_t server) {
    processes[server]->files.Heal();
    processes[server]->frozen = false;
    ServerOptions own = options;
    own.storage.dir = FolderOf(server);
    PS_ASSIGN_OR_RETURN(servers[server],
                        Server::Start(processes[server]->runtime, endpoints[server], own));
    return absl::OkStatus();
  }

  void Kill(size_t server) {
    processes[server]->frozen = true;
    processes[server]->files.DieAfter(0);
    servers[server].reset();
  }

  void Restart(size_t server) {
    Kill(server);
    Must(Start(server));
  }

  std::unique_ptr<Client> NewClient(TableClientOptions options = {}) {
    return std::make_unique<Client>(world.NewProcess(), endpoints, options);
  }

  ServerOptions options;
  FakeWorld world;
  std::vector<Endpoint> endpoints;
  std::vector<FakeWorld::Process*> processes;
  std::vector<std::unique_ptr<Server>> servers;
};

}  // namespace parashard
