#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "table/rows/entry_store.h"

namespace parashard {

// Chooses the entries of a store that leave memory. An entry is hot once it is used a second
// time, and only cold ones are chosen. Hot ones cool only when the owner finds too few cold ones,
// so keys that come once, however many, displace no hot entry.
class ClockEviction {
 public:
  // `store` must outlive this.
  explicit ClockEviction(const EntryStore& store) : store_(store) {}

  // These two may run at the same time for different entries.
  void Warm(Entry& entry) {
    if (entry.heat == 0) hot_.fetch_add(1, std::memory_order_relaxed);
    if (entry.heat < kHottest) ++entry.heat;
  }
  // For an entry that is about to be removed.
  void Forget(const Entry& entry) {
    if (entry.heat > 0) hot_.fetch_sub(1, std::memory_order_relaxed);
  }

  // The next `count` slots that are cold or free, or all such if there are fewer.
  std::vector<RowId> PickCold(uint64_t count);

  // Takes one degree of heat from each of the next `count` slots.
  void Cool(uint64_t count);

  uint64_t cold_slots() const { return store_.slots() - hot_; }

 private:
  static constexpr uint8_t kHottest = 3;

  const EntryStore& store_;
  std::atomic<uint64_t> hot_{0};
  // Each goes round and round the slots.
  RowId picking_hand_ = 0;
  RowId cooling_hand_ = 0;
};

}  // namespace parashard
