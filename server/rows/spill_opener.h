#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include "common/telemetry/logger.h"
#include "server/config/options.h"
#include "server/rows/table_set.h"
#include "server/spill/temporary_folder.h"
#include "server/wal/server_folder.h"

namespace parashard {

// Opens a partition's spill when its memory first runs short, so that a server far below its budget
// pays nothing for it. The spills lie in the server's folder, or else in a temporary one. This
// object must outlive the tables. Thread-safe.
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

  // Where the spill of `shards` lies. Empty if the server has no folder, and has not yet spilled.
  std::string PathOf(ShardRange shards) const;
  // That spill must not be open.
  absl::Status Remove(FileSystem& files, ShardRange shards) const;

  // A new name beside the spills, for a folder that may link to their files. A restart clears it.
  absl::StatusOr<std::string> ScratchPath();

 private:
  std::string root() const;
  absl::Status CreateRoot();
  absl::Status CheckDiskSpace(const Spill& spill) const;

  const ServerOptions& options_;
  const ServerFolder* const folder_;
  const Logger log_;
  Cancellation& failure_;
  mutable std::mutex mutex_;
  std::unique_ptr<TemporaryFolder> temporary_;
  std::atomic<uint64_t> scratch_paths_{0};
  std::atomic<bool> has_announced_{false};
  std::atomic<bool> has_warned_{false};
};

}  // namespace parashard
