#pragma once

#include <memory>
#include <string>

#include "common/telemetry/logger.h"
#include "server/config/options.h"
#include "server/engine/table_set.h"
#include "server/spill/temporary_folder.h"
#include "server/wal/folder.h"

namespace parashard {

// Gives a server's tables their spill when memory first runs short, so that a server far below its
// budget pays nothing for it. It lies in the server's folder, or else in a temporary one. Must
// outlive the tables. Not thread-safe.
class SpillOpener {
 public:
  // `folder` may be null.
  SpillOpener(const ServerOptions& options, const ServerFolder* folder, Logger log,
              Cancellation& failure);

  // Opens the spill, with whatever it holds. Needs all rows to itself.
  absl::Status Open(TableSet& tables);

  // Opens it if need be, and tells whether rows may move there now. They may not if the server has
  // no log and its disk is missing or nearly full: a failed write would stop it and lose the
  // tables, so it does better to exceed its budget. Needs all rows to itself.
  absl::StatusOr<bool> Prepare(TableSet& tables);

  // Empty until there is a place for it.
  std::string path() const;

 private:
  absl::Status CheckDiskRoom(const Spill& spill) const;

  const ServerOptions& options_;
  const ServerFolder* const folder_;
  const Logger log_;
  Cancellation& failure_;
  std::unique_ptr<TemporaryFolder> temporary_;
  bool has_warned_ = false;
};

}  // namespace parashard
