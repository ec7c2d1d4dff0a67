#pragma once

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "common/os/environment.h"
#include "common/telemetry/logger.h"
#include "communicator/cluster/role.h"
#include "communicator/transport/endpoint.h"
#include "coordinator/election/election.h"

namespace parashard {

// How a client finds its servers: by a list, or by the map of a cluster's coordinator. Listed
// servers that turn out to be of a cluster lead to its coordinator.
struct ServerSource {
  static absl::StatusOr<ServerSource> Of(const Role& role, Logger log);

  // NOLINTBEGIN(google-explicit-constructor): either one is all that a source is.
  ServerSource(std::vector<Endpoint> list) : list(std::move(list)) {}
  ServerSource(std::initializer_list<Endpoint> list) : list(list) {}
  ServerSource(std::shared_ptr<Election> coordinator) : coordinator(std::move(coordinator)) {}
  // NOLINTEND(google-explicit-constructor)

  std::vector<Endpoint> list;
  std::shared_ptr<Election> coordinator;  // Takes the place of the list, unless null.
};

// `url` is etcd://HOST:PORT[,HOST:PORT...]/JOB, or the HOST:PORT of an embedded coordinator. Waits
// for nothing.
absl::StatusOr<std::shared_ptr<Election>> FindCoordinator(std::string_view url,
                                                          const Variables& variables, Logger log);

}  // namespace parashard
