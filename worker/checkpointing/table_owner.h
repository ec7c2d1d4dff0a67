#pragma once

#include <cstdint>
#include <string>

#include "communicator/client/table_client.h"

namespace parashard {

// The job that a cluster's tables belong to. It keeps one job from overwriting another's model. The
// servers store it as an opaque string, which survives their restart.
struct TableOwner {
  // Returns the default value if the tables belong to no job.
  static absl::StatusOr<TableOwner> Of(TableClient& client);

  std::string ToString() const;
  absl::Status Store(TableClient& client) const;

  // The id survives a move of the job's checkpoints, and the location is known before any exist.
  uint64_t job_id = 0;
  bool has_saved = false;
  std::string location;  // Its checkpoint.dir or, with none, its file.
};

}  // namespace parashard
