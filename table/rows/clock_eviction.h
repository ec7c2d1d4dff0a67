#pragma once

#include <cstdint>
#include <vector>

#include "table/rows/entry_store.h"

namespace parashard {

// Scan-resistant CLOCK eviction, with a small reference count in each entry. An entry enters memory
// with a count of 0, and only such entries are evicted. A second hand lowers the counts, but only
// when the owner finds too few victims. So keys that come once, however many, displace no hot
// entry.
class ClockEviction {
 public:
  // `store` must outlive this.
  explicit ClockEviction(const EntryStore& store) : store_(store) {}

  void Reference(Entry& entry) {
    if (entry.references == 0) ++referenced_;
    if (entry.references < kMaxReferences) ++entry.references;
  }
  // For an entry that is about to be removed.
  void Forget(const Entry& entry) {
    if (entry.references > 0) --referenced_;
  }

  // The next `count` slots that are unreferenced or free, or all of them if there are fewer.
  std::vector<RowId> PickVictims(uint64_t count);

  // Decrements the reference counts of the next `count` slots.
  void Age(uint64_t count);

  uint64_t evictable_slots() const { return store_.slots() - referenced_; }

 private:
  static constexpr uint8_t kMaxReferences = 3;

  const EntryStore& store_;
  uint64_t referenced_ = 0;
  RowId eviction_hand_ = 0;
  RowId aging_hand_ = 0;
};

}  // namespace parashard
