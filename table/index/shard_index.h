#pragma once

#include <emmintrin.h>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <vector>

#include "table/index/row_ops.h"
#include "table/index/shards.h"
#include "table/index/slab_arena.h"

namespace parashard {

using RowId = SlabArena::Id;
inline constexpr RowId kNoRow = std::numeric_limits<RowId>::max();

// One cache line of an index. It holds a byte of each key's hash; the key is in the row.
struct alignas(64) Bucket {
  static constexpr uint32_t kSlots = 12;

  static uint8_t Tag(uint64_t hash) { return (hash & 0xff) == 0 ? 1 : hash & 0xff; }

  // A bit for each slot whose tag is `tag`.
  uint32_t Match(uint8_t tag) const {
    const __m128i all = _mm_load_si128(reinterpret_cast<const __m128i*>(tags));
    return _mm_movemask_epi8(_mm_cmpeq_epi8(all, _mm_set1_epi8(static_cast<char>(tag)))) &
           ((1U << kSlots) - 1);
  }

  // The row here that `hash` most likely belongs to, or kNoRow.
  RowId Guess(uint64_t hash) const {
    const uint32_t matches = Match(Tag(hash));
    return matches != 0 ? rows[std::countr_zero(matches)] : kNoRow;
  }

  // The slot that holds `row`, or kSlots.
  uint32_t SlotOf(uint64_t hash, RowId row) const {
    for (uint32_t matches = Match(Tag(hash)); matches != 0; matches &= matches - 1) {
      if (rows[std::countr_zero(matches)] == row) return std::countr_zero(matches);
    }
    return kSlots;
  }

  uint8_t tags[kSlots];  // 0 marks a free slot.
  uint32_t overflow;     // How many entries passed this bucket for a later one.
  RowId rows[kSlots];
};

// Equal pages of buckets, shared by a table's indexes. What one frees as it grows, the next
// reuses, so they stay on huge pages and leave no holes.
class BucketPages {
 public:
  static constexpr uint32_t kBucketsPerPage = 64;

  explicit BucketPages(PageSize pages) : arena_(kBucketsPerPage * sizeof(Bucket), pages) {}

  // A zeroed page.
  Bucket* Take();
  void Return(Bucket* page);

  // Counts the buckets of indexes that are too small for a page.
  void CountSmall(int64_t buckets) { small_buckets_ += buckets; }
  uint64_t bytes() const { return arena_.resident_bytes() + small_buckets_ * sizeof(Bucket); }

 private:
  SlabArena arena_;
  std::vector<Bucket*> free_;
  int64_t small_buckets_ = 0;
};

// An open-addressing hash table, in the style of F14, from the keys of one logical shard to their
// rows. Its capacity is fixed: its owner, who can read the keys, replaces it when it is full. Not
// thread-safe.
class ShardIndex {
 public:
  // `pages` must outlive the index.
  ShardIndex(BucketPages& pages, uint32_t bucket_count);
  // Starts with `rows`, which must fit, under their `hashes`.
  ShardIndex(BucketPages& pages, uint32_t bucket_count, std::span<const uint64_t> hashes,
             std::span<const RowId> rows);
  ShardIndex(ShardIndex&&) = default;
  ShardIndex& operator=(ShardIndex&& other) noexcept;
  ~ShardIndex();

  // Where the search for `hash` starts. Valid until the index is replaced.
  const Bucket& HomeBucket(uint64_t hash) const { return At(Home(hash)); }

  [[gnu::always_inline]] void PrefetchPageList() const {
    PrefetchRow(static_cast<const void*>(pages_.data()), pages_.size() * sizeof(Bucket*));
  }

  // The row under `hash` for which has_key(row) holds, or kNoRow.
  template <typename HasKey>
  RowId Find(uint64_t hash, HasKey has_key) const {
    uint32_t position = Home(hash);
    for (uint32_t probes = 0; probes < bucket_count_; ++probes, position = Next(position)) {
      const Bucket& bucket = At(position);
      for (uint32_t matches = bucket.Match(Bucket::Tag(hash)); matches != 0;
           matches &= matches - 1) {
        const RowId row = bucket.rows[std::countr_zero(matches)];
        if (has_key(row)) return row;
      }
      if (bucket.overflow == 0) break;
    }
    return kNoRow;
  }

  // The key must be absent, and the index not full.
  void Insert(uint64_t hash, RowId row);
  // The row must be there, under `hash`.
  void Erase(uint64_t hash, RowId row);
  void Move(uint64_t hash, RowId from, RowId to);

  std::vector<RowId> Rows() const;

  // Beyond 80%, too many keys sit outside their first bucket, where no prefetch finds them.
  bool full() const { return size_ >= uint64_t{bucket_count_} * Bucket::kSlots * 4 / 5; }
  uint32_t size() const { return size_; }
  uint32_t bucket_count() const { return bucket_count_; }

 private:
  // The top bits of a hash chose the shard; the next 32 choose the bucket.
  uint32_t Home(uint64_t hash) const { return ((hash << kShardBits) >> 32) * bucket_count_ >> 32; }
  uint32_t Next(uint32_t position) const { return position + 1 < bucket_count_ ? position + 1 : 0; }

  Bucket& At(uint32_t position) const {
    return pages_[position / BucketPages::kBucketsPerPage][position % BucketPages::kBucketsPerPage];
  }

  std::vector<Bucket*> pages_;
  uint32_t bucket_count_;
  uint32_t size_ = 0;
  BucketPages* source_;
  std::unique_ptr<Bucket[]> small_;  // The only page of an index too small for a shared one.
};

}  // namespace parashard
