#pragma once

#include <memory>
#include <string_view>

#include "common/os/environment.h"
#include "common/status.h"
#include "common/telemetry/logger.h"
#include "coordinator/election/election.h"

namespace parashard {

// Leader election by a lease in etcd, for "etcd://HOST:PORT[,HOST:PORT...]/JOB". The leader is the
// process whose lease holds the key /parashard/JOB/leader, and its endpoint is that key's value.
//
// Checks the URL, the variables of etcd_settings.h and their files, and leaves the network to a
// thread of its own. That thread calls `log`, which may be null, when an outage begins or ends.
//
// A process that is no candidate polls only while leader() or outage() is being called. After a
// pause, the first call thus gives an old answer, and a later one the current answer.
//
// Destroying the election ends its term and revokes its lease. If etcd is frozen, that takes a
// second or two.
absl::StatusOr<std::shared_ptr<Election>> ConnectToEtcd(std::string_view url,
                                                        const Variables& variables, Logger log);

}  // namespace parashard
