#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>

#include "server/rows/snapshot_writer.h"
#include "server/rows/spill_opener.h"
#include "server/rows/table_set.h"

namespace parashard {

// Keeps a server's tables, and the copies that their snapshots make, within the memory budget by
// evicting rows to the spill. Call it from the dispatcher thread, except for Release.
class MemoryBudget {
 public:
  // `on_moved` is called whenever entries have moved.
  MemoryBudget(const ServerOptions& options, TableSet& tables, SpillOpener& spill,
               WorkerThreads& workers, std::array<SnapshotWriter*, 2> writers,
               std::function<void()> on_moved)
      : budget_(options.budget()),
        is_default_(options.storage.memory == 0),
        tables_(tables),
        spill_(spill),
        workers_(workers),
        writers_(writers),
        on_moved_(std::move(on_moved)) {}

  // Frees memory until the tables can grow by `bytes`, by waiting for snapshots and by evicting. If
  // that is not enough, the tables exceed the budget: other servers apply their shares of the same
  // call, so none may refuse it. Fails only if the spill does.
  absl::Status EnsureFree(uint64_t bytes);

  // Accounts for the growth from work that is submitted but not yet done.
  void Reserve(uint64_t bytes) { reserved_ += bytes; }
  void Release(uint64_t bytes) { reserved_ -= bytes; }

  // The most that EnsureFree should be asked for at once.
  uint64_t largest_request() const;

  // Fails if so many tables would leave too little of a budget that the user has set for their
  // rows.
  absl::Status CheckTableCount(size_t count) const;

 private:
  // What the tables may use.
  uint64_t limit() const;
  template <typename Measure>
  uint64_t Total(Measure measure) const;
  void WaitForSnapshots(uint64_t until_bytes);
  // Returns false if the spill cannot take rows now.
  absl::StatusOr<bool> Evict();

  const uint64_t budget_;
  const bool is_default_;
  TableSet& tables_;
  SpillOpener& spill_;
  WorkerThreads& workers_;
  const std::array<SnapshotWriter*, 2> writers_;
  const std::function<void()> on_moved_;
  std::atomic<uint64_t> reserved_{0};
};

}  // namespace parashard
