#pragma once

#include <memory>
#include <string>

#include "common/telemetry/logger.h"
#include "server/config/options.h"
#include "server/rows/table_set.h"
#include "server/spill/temporary_folder.h"
#include "server/wal/folder.h"

namespace parashard {

// Opens a server's spill when memory first runs short, so that a server far below its budget pays
// nothing for it. The spill lies in the server's folder, or else in a temporary one. This object
// must outlive the tables. Not thread-safe.
class SpillOpener {
 public:
  // `folder` may be null.
  SpillOpener(const ServerOptions& options, const ServerFolder* folder, Logger log,
              Cancellation& failure);

  // Opens the spill, with whatever it holds. No other work on rows may run meanwhile.
  absl::Status Open(TableSet& tables);

  // Opens the spill if need be, on the same terms, and returns whether rows may move there now.
  // They may not if the server has no log and its disk is missing or nearly full: a failed write
  // would stop the server and lose the tables, so it exceeds its budget instead.
  absl::StatusOr<bool> Prepare(TableSet& tables);

  // Empty until the spill has a folder.
  std::string path() const;

 private:
  absl::Status CheckDiskSpace(const Spill& spill) const;

  const ServerOptions& options_;
  const ServerFolder* const folder_;
  const Logger log_;
  Cancellation& failure_;
  std::unique_ptr<TemporaryFolder> temporary_;
  bool has_warned_ = false;
};

}  // namespace parashard
