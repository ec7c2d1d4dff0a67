#include "communicator/client/server_source.h"

#include "absl/strings/match.h"
#include "coordinator/election/fixed_leader.h"
#include "coordinator/etcd/etcd_election.h"

namespace parashard {

absl::StatusOr<ServerSource> ServerSource::Of(const Role& role, Logger log) {
  ServerSource source(role.servers);
  if (role.coordinator.empty()) return source;
  PS_ASSIGN_OR_RETURN(source.coordinator,
                      FindCoordinator(role.coordinator, ProcessVariable, std::move(log)));
  return source;
}

absl::StatusOr<std::shared_ptr<Election>> FindCoordinator(std::string_view url,
                                                          const Variables& variables, Logger log) {
  if (IsEtcdUrl(url)) return ConnectToEtcd(url, variables, std::move(log));
  if (absl::StrContains(url, "/") || absl::StrContains(url, "@")) {
    return Invalid("a coordinator is etcd://HOST:PORT[,HOST:PORT...]/JOB, or HOST:PORT");
  }
  PS_ASSIGN_OR_RETURN(Endpoint endpoint, Endpoint::Parse(url));
  return FixedLeader(std::move(endpoint));
}

}  // namespace parashard
