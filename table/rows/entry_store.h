#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "table/index/shard_index.h"
#include "table/index/slab_arena.h"
#include "table/rows/entry.h"

namespace parashard {

struct StoreOptions {
  ShardRange shards;  // All keys must lie in these.
  PageSize pages = PageSize::kHuge;
};

// An in-memory hash table of entries of one size. They lie in numbered slots, with no gaps but
// those that Remove has left.
//
// Calls that move entries invalidate all ids and pointers. Not thread-safe.
class EntryStore {
 public:
  // How many keys are prefetched at once.
  static constexpr size_t kGroup = 64;

  // `floats` follow each entry.
  EntryStore(size_t floats, const StoreOptions& options);

  // Calls visit(i, id, entry) for each key in order, with null if it is absent, having prefetched
  // the first `floats` of its values. `hints` is empty, or has ids that an earlier call gave for
  // these keys. `visit` may add entries.
  template <typename Visit>
  void Locate(std::span<const Key> keys, std::span<const RowId> hints, size_t floats,
              Visit visit) const;

  // kNoRow if it is absent.
  RowId Find(Key key) const;
  Entry& At(RowId id) const { return *reinterpret_cast<Entry*>(slots_.Get(id)); }

  // Calls visit(id, entry) for each entry of `shard`. `visit` may remove it.
  template <typename Visit>
  void Scan(uint32_t shard, Visit visit) const;

  // The key must be absent. The values are left unset.
  RowId Add(const Entry& entry);
  void Remove(RowId id);

  // These compact the store. They move entries from the last slots into the given gaps, or into
  // all, and release the memory that this frees.
  void FillGaps(std::span<const RowId> gaps);
  void FillAllGaps();

  size_t entry_bytes() const { return entry_bytes_; }
  size_t size_of(uint32_t shard) const { return IndexOf(shard).size(); }
  const StoreOptions& options() const { return options_; }

  uint64_t slots() const { return slots_.allocated(); }
  uint64_t gaps() const { return gaps_; }
  uint64_t bytes() const { return slots_.resident_bytes() + index_bytes(); }

 private:
  struct alignas(64) Shard {
    ShardIndex index;
  };

  const ShardIndex& IndexOf(uint32_t shard) const {
    return shards_[shard - options_.shards.begin].index;
  }
  ShardIndex& IndexOf(uint32_t shard) { return shards_[shard - options_.shards.begin].index; }

  // Fills `guesses` with the slots that a group of keys most likely has. `later` are the keys to
  // come.
  void Guess(std::span<const Key> keys, std::span<const Key> later, RowId* guesses) const;
  // A key whose hint is kNoRow is looked up again, and then mostly added.
  void PrefetchBucketsOfAbsent(std::span<const Key> keys, const RowId* hints) const;
  static void Prefetch(std::span<Entry* const> entries, size_t bytes);
  void Index(RowId id);
  // Fills `gap` from the slots before `end`, and gives the new end.
  RowId FillGap(RowId gap, RowId end);
  void Truncate(RowId end);
  void BuildIndexes();
  uint64_t index_bytes() const {
    return shards_.size() * 2 * sizeof(Shard) + bucket_pages_->bytes();
  }

  const StoreOptions options_;
  const size_t entry_bytes_;
  SlabArena slots_;
  uint64_t gaps_ = 0;
  std::unique_ptr<BucketPages> bucket_pages_;
  std::vector<Shard> shards_;
};

// Some entries may be null. The processor streams in the middle of a long row by itself.
[[gnu::always_inline]] inline void EntryStore::Prefetch(std::span<Entry* const> entries,
                                                        size_t bytes) {
  constexpr size_t kCacheLine = 64;
  const size_t last = std::min(bytes, 4 * kCacheLine) - 1;
  for (const Entry* entry : entries) {
    if (entry == nullptr) continue;
    __builtin_prefetch(entry);
    __builtin_prefetch(reinterpret_cast<const char*>(entry) + last);
  }
  for (size_t offset = kCacheLine; offset < last; offset += kCacheLine) {
    for (const Entry* entry : entries) {
      if (entry != nullptr) __builtin_prefetch(reinterpret_cast<const char*>(entry) + offset);
    }
  }
}

// A lookup is two dependent cache misses, the bucket and then the row. Keys go through each stage
// in groups, and each group's prefetches have a loop to themselves: a prefetch waits for its page
// walk, and the processor overlaps only those walks that lie close together in the code.
template <typename Visit>
void EntryStore::Locate(std::span<const Key> keys, std::span<const RowId> hints, size_t floats,
                        Visit visit) const {
  std::array<RowId, kGroup> ids;
  std::array<Entry*, kGroup> entries;
  for (size_t first = 0; first < keys.size(); first += kGroup) {
    const size_t count = std::min(kGroup, keys.size() - first);
    if (hints.empty()) {
      Guess(keys.subspan(first, count), keys.subspan(first + count), ids.data());
    } else {
      std::copy_n(&hints[first], count, ids.begin());
      PrefetchBucketsOfAbsent(keys.subspan(first, count), ids.data());
    }
    for (size_t i = 0; i < count; ++i) entries[i] = ids[i] == kNoRow ? nullptr : &At(ids[i]);
    Prefetch({entries.data(), count}, sizeof(Entry) + floats * sizeof(float));
    const uint64_t slots_at_guess = slots();
    for (size_t i = 0; i < count; ++i) {
      // A key with no guess is absent, unless it has been added since.
      const bool is_settled = entries[i] != nullptr ? entries[i]->key() == keys[first + i]
                                                    : hints.empty() && slots() == slots_at_guess;
      if (!is_settled) [[unlikely]] {
        ids[i] = Find(keys[first + i]);
        entries[i] = ids[i] == kNoRow ? nullptr : &At(ids[i]);
      }
      visit(first + i, ids[i], entries[i]);
    }
  }
}

template <typename Visit>
void EntryStore::Scan(uint32_t shard, Visit visit) const {
  const std::vector<RowId> ids = IndexOf(shard).Rows();
  std::array<Entry*, kGroup> entries;
  for (size_t first = 0; first < ids.size(); first += kGroup) {
    const size_t count = std::min(kGroup, ids.size() - first);
    for (size_t i = 0; i < count; ++i) entries[i] = &At(ids[first + i]);
    Prefetch({entries.data(), count}, entry_bytes_);
    for (size_t i = 0; i < count; ++i) visit(ids[first + i], *entries[i]);
  }
}

}  // namespace parashard
