#pragma once

#include <cstdint>
#include <string>

#include "communicator/client/table_client.h"

namespace parashard {

// Which job a cluster's tables belong to. The servers keep it as a text, also in their folders.
struct TableOwner {
  // All zeros and empty if the tables are no job's.
  static absl::StatusOr<TableOwner> Of(TableClient& client);

  std::string ToString() const;
  absl::Status Tell(TableClient& client) const;

  // The id outlasts a move of the job's checkpoints, and the place is known before there are any.
  uint64_t job_id = 0;
  bool has_saved = false;
  std::string place;  // Its checkpoint.dir or, with none, its file.
};

}  // namespace parashard
