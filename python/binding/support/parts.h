#pragma once

// The classes that more than one file of the module needs.

#include <memory>
#include <optional>
#include <vector>

#include "communicator/client/servers.h"
#include "communicator/client/table_client.h"
#include "communicator/collective/world.h"
#include "coordinator/trainer_link.h"
#include "python/binding/support/session.h"

namespace parashard::python {

// A table client with time-outs of its own. It fails when `job`, if there is one, does.
struct Connection {
  Connection(Runtime own_runtime, const std::vector<Endpoint>& servers,
             std::shared_ptr<Cancellation> own_job)
      : runtime(std::move(own_runtime)),
        job(std::move(own_job)),
        tables(runtime, servers, cancellation) {
    if (job)
      follow_job.emplace(*job, [this](const absl::Status& why) { cancellation.Cancel(why); });
  }

  void Abort() {
    tables.servers().Close();
    cancellation.Cancel(Refused("the client has been closed"));
  }

  const Runtime runtime;
  const std::shared_ptr<Cancellation> job;
  Cancellation cancellation;
  TableClient tables;
  std::optional<Cancellation::Subscription> follow_job;
};

using Tables = Session<Connection, &Connection::Abort>;
using Job = Session<TrainerLink, &TrainerLink::Abort>;
using Member = Session<World, &World::Abort>;

}  // namespace parashard::python
