#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>

#include "server/cut_writer.h"
#include "server/table_set.h"

namespace parashard {

// Keeps a server's tables, and the copies that their cuts make, within its memory. Only one thread
// may call the methods, but for Return.
class MemoryBudget {
 public:
  // Of a server's whole budget, what its spill may use for itself.
  static uint64_t SpillShare(uint64_t budget);

  // `budget` is 0 if there is none. `on_moved` is called whenever entries have moved.
  MemoryBudget(uint64_t budget, const TableSet& tables, Lanes& lanes,
               std::array<CutWriter*, 2> writers, std::function<void()> on_moved)
      : budget_(budget),
        tables_(tables),
        lanes_(lanes),
        writers_(writers),
        on_moved_(std::move(on_moved)) {}

  // Sees to it that the tables may grow by `bytes`, by waiting for cuts and by spilling. Gives
  // false if they may not and there is no spill; the lanes are then idle. Fails if the spill does.
  absl::StatusOr<bool> MakeRoom(uint64_t bytes);

  // Counts growth that the lanes have yet to bring about.
  void Lend(uint64_t bytes) { lent_ += bytes; }
  void Return(uint64_t bytes) { lent_ -= bytes; }

  // The most that MakeRoom should be asked for at once.
  uint64_t largest_request() const;

  // Fails if so many tables would leave too little for their rows.
  absl::Status CheckTableCount(size_t count) const;
  // Fails if `count` tables that have no spill could not hold `bytes` of entries.
  absl::Status CheckCouldHold(size_t count, uint64_t bytes) const;
  // The error for when MakeRoom gives false.
  absl::Status Full() const;

 private:
  // What the tables may use.
  uint64_t limit() const;
  template <typename Measure>
  uint64_t Total(Measure measure) const;
  void HelpCuts(uint64_t until_bytes);
  absl::Status Evict();

  const uint64_t budget_;
  const TableSet& tables_;
  Lanes& lanes_;
  const std::array<CutWriter*, 2> writers_;
  const std::function<void()> on_moved_;
  std::atomic<uint64_t> lent_{0};
};

}  // namespace parashard
