#pragma once

// The classes that more than one file of the module needs.

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "communicator/client/servers.h"
#include "communicator/client/table_client.h"
#include "communicator/collective/world.h"
#include "coordinator/membership.h"
#include "python/binding/support/handles.h"

namespace parashard::python {

// For the first wait of a connection, where a server that is absent counts as a time-out.
inline absl::Status AbsenceAsTimeout(const absl::Status& status) {
  return IsServerAbsent(status) ? absl::DeadlineExceededError(status.message()) : status;
}

// A table client with time-outs of its own. It fails when `job`, if there is one, does.
struct Connection {
  Connection(Runtime own_runtime, ServerSource servers, std::shared_ptr<Cancellation> own_job)
      : runtime(std::move(own_runtime)),
        job(std::move(own_job)),
        tables(runtime, std::move(servers), cancellation) {
    if (job)
      follow_job.emplace(*job, [this](const absl::Status& why) { cancellation.Cancel(why); });
  }

  absl::Status Connect() { return AbsenceAsTimeout(tables.Connect()); }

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

// A trainer's membership of its job. A script may never need its servers, so no call waits for the
// join before it has to.
struct BackgroundMembership {
  BackgroundMembership(const Runtime& runtime, Role role, std::shared_ptr<Election> election)
      : membership(runtime, std::move(role), *cancellation, std::move(election)) {
    membership.StartJoin();
  }

  // Fails once the job has failed.
  absl::Status AwaitJoined(const Interrupt& interrupt) {
    PS_RETURN_IF_ERROR(membership.AwaitJoined(interrupt));
    return cancellation->status();
  }
  void Abort() { cancellation->Cancel(Refused("this process has left its job")); }

  const std::shared_ptr<Cancellation> cancellation = std::make_shared<Cancellation>();
  Membership membership;
  std::mutex mutex;  // Held for a barrier, and for leaving.
};

using Tables = Hosted<Connection, &Connection::Abort>;
using JobMembership = Hosted<BackgroundMembership, &BackgroundMembership::Abort>;
using WorldHandle = Hosted<World, &World::Abort>;

}  // namespace parashard::python
