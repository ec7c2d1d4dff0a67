#pragma once

#include <string>

#include "communicator/cluster/role.h"
#include "server/server.h"

namespace parashard {

// The folder, under the one that a job names, of server `index` of `count`. Empty if `dir` is.
std::string ServerFolderIn(const std::string& dir, size_t index, size_t count);

struct JobServerHooks {
  // Follows the error of a server that cannot recover, and the advice to remove its folder.
  std::string how_to_resume;
  std::function<void(const Endpoint&)> on_serving;
};

// Runs the server that `role` names, as a member of its job, until all trainers have left or the
// job fails. The folder in `options` is the job's. If SIGTERM is the reason of `cancellation`, a
// server that has a write-ahead log and no launcher drains and succeeds, and the job waits for its
// return.
absl::Status ServeJob(const Runtime& runtime, const Role& role, ServerOptions options,
                      Cancellation& cancellation, const JobServerHooks& hooks);

}  // namespace parashard
