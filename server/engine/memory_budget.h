#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>

#include "server/engine/snapshot_writer.h"
#include "server/engine/spill_opener.h"
#include "server/engine/table_set.h"

namespace parashard {

// Keeps a server's tables, and the copies that their cuts make, within its memory. Only one thread
// may call the methods, but for Return.
class MemoryBudget {
 public:
  // `on_moved` is called whenever entries have moved.
  MemoryBudget(const ServerOptions& options, TableSet& tables, SpillOpener& spill,
               WorkerThreads& lanes, std::array<SnapshotWriter*, 2> writers,
               std::function<void()> on_moved)
      : budget_(options.budget()),
        is_default_(options.storage.memory == 0),
        tables_(tables),
        spill_(spill),
        lanes_(lanes),
        writers_(writers),
        on_moved_(std::move(on_moved)) {}

  // Sees to it that the tables may grow by `bytes`, by waiting for cuts and by spilling. If that is
  // not enough, they exceed the budget: other servers have their shares of the same call, so none
  // may refuse it. Fails if the spill does.
  absl::Status MakeRoom(uint64_t bytes);

  // Counts growth that the lanes have yet to bring about.
  void Lend(uint64_t bytes) { lent_ += bytes; }
  void Return(uint64_t bytes) { lent_ -= bytes; }

  // The most that MakeRoom should be asked for at once.
  uint64_t largest_request() const;

  // Fails if so many tables would leave too little of a budget that the user has set for their
  // rows.
  absl::Status CheckTableCount(size_t count) const;

 private:
  // What the tables may use.
  uint64_t limit() const;
  template <typename Measure>
  uint64_t Total(Measure measure) const;
  void HelpCuts(uint64_t until_bytes);
  // Gives false if the spill takes no rows now.
  absl::StatusOr<bool> Evict();

  const uint64_t budget_;
  const bool is_default_;
  TableSet& tables_;
  SpillOpener& spill_;
  WorkerThreads& lanes_;
  const std::array<SnapshotWriter*, 2> writers_;
  const std::function<void()> on_moved_;
  std::atomic<uint64_t> lent_{0};
};

}  // namespace parashard
