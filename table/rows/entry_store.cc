#include "table/rows/entry_store.h"

#include <cmath>
#include <utility>

namespace parashard {
namespace {

// The next size of an index, from a geometric series that each shard starts at a different offset.
// Shards fill at the same pace, so this makes a large table rehash only a few of them at a time.
uint32_t NextBucketCount(uint32_t shard, uint32_t current) {
  constexpr uint32_t kPage = BucketPages::kBucketsPerPage;
  // A small index wastes little by doubling, and rehashes each key far less often.
  if (current <= kPage / 2) return 2 * current;
  constexpr double kGrowth = 1.25;
  constexpr uint32_t kScatter = 633;  // Odd, so that any range of shards meets all offsets evenly.
  double size =
      std::pow(kGrowth, static_cast<double>(shard * kScatter % kShardCount) / kShardCount);
  while (size < current + 1) size *= kGrowth;
  // A page that is begun costs as much as a full one.
  return static_cast<uint32_t>(std::ceil(size / kPage) * kPage);
}

}  // namespace

EntryStore::EntryStore(size_t floats, const StoreOptions& options)
    : options_(options),
      entry_bytes_(sizeof(Entry) + floats * sizeof(float)),
      slots_(entry_bytes_, options.pages) {
  BuildIndexes();
}

void EntryStore::Guess(std::span<const Key> keys, std::span<const Key> later,
                       RowId* guesses) const {
  std::array<uint64_t, kGroup> hashes;
  std::array<const Bucket*, kGroup> buckets;
  for (size_t i = 0; i < keys.size(); ++i) {
    hashes[i] = Mix(keys[i]);
    buckets[i] = &IndexOf(ShardOfHash(hashes[i])).HomeBucket(hashes[i]);
  }
  for (size_t i = 0; i < keys.size(); ++i) __builtin_prefetch(buckets[i]);
  // Keys mostly come in shard order, so a few of them tell which shards the next group meets.
  for (size_t i = 0; i < std::min(later.size(), kGroup); i += 8)
    IndexOf(ShardOf(later[i])).PrefetchPageList();
  std::array<uint8_t, kGroup> displaced;
  size_t displaced_count = 0;
  for (size_t i = 0; i < keys.size(); ++i) {
    guesses[i] = buckets[i]->Guess(hashes[i]);
    if (guesses[i] == kNoRow && buckets[i]->overflow > 0) [[unlikely]] {
      __builtin_prefetch(buckets[i] + 1);
      displaced[displaced_count++] = i;
    }
  }
  for (const size_t i : std::span(displaced).first(displaced_count)) {
    guesses[i] = IndexOf(ShardOfHash(hashes[i])).Find(hashes[i], [](RowId) { return true; });
  }
}

void EntryStore::PrefetchBucketsOfAbsent(std::span<const Key> keys, const RowId* hints) const {
  if (std::count(hints, hints + keys.size(), kNoRow) == 0) return;
  std::array<Key, kGroup> absent;
  size_t count = 0;
  // Each is written and then perhaps kept, as a branch would often be mispredicted.
  for (size_t i = 0; i < keys.size(); ++i) {
    absent[count] = keys[i];
    count += hints[i] == kNoRow ? 1 : 0;
  }
  for (const Key key : std::span(absent).first(count))
    __builtin_prefetch(&IndexOf(ShardOf(key)).HomeBucket(Mix(key)));
}

RowId EntryStore::Find(Key key) const {
  const uint64_t hash = Mix(key);
  return IndexOf(ShardOfHash(hash)).Find(hash, [&](RowId id) { return At(id).key() == key; });
}

RowId EntryStore::Add(const Entry& entry) {
  const RowId id = slots_.Allocate();
  At(id) = entry;
  Index(id);
  return id;
}

void EntryStore::Index(RowId id) {
  const uint64_t hash = Mix(At(id).key());
  const uint32_t shard = ShardOfHash(hash);
  ShardIndex& index = IndexOf(shard);
  if (index.full()) {
    const std::vector<RowId> ids = index.Rows();
    std::vector<uint64_t> hashes(ids.size());
    // The keys are read in a loop of their own, so that many cache misses overlap.
    std::ranges::transform(ids, hashes.begin(), [&](RowId old) { return At(old).key(); });
    std::ranges::transform(hashes, hashes.begin(), Mix);
    index = ShardIndex(*bucket_pages_, NextBucketCount(shard, index.bucket_count()), hashes, ids);
  }
  index.Insert(hash, id);
}

void EntryStore::Remove(RowId id) {
  const uint64_t hash = Mix(At(id).key());
  IndexOf(ShardOfHash(hash)).Erase(hash, id);
  At(id).kind = EntryKind::kFree;
  ++gaps_;
}

RowId EntryStore::FillGap(RowId gap, RowId end) {
  while (end > gap && At(end - 1).kind == EntryKind::kFree) --end;
  if (end <= gap) return end;
  std::memcpy(&At(gap), &At(--end), entry_bytes_);
  const uint64_t hash = Mix(At(gap).key());
  IndexOf(ShardOfHash(hash)).Move(hash, end, gap);
  return end;
}

void EntryStore::FillGaps(std::span<const RowId> gaps) {
  RowId end = slots();
  for (const RowId gap : gaps) end = FillGap(gap, end);
  Truncate(end);
}

void EntryStore::FillAllGaps() {
  RowId end = slots();
  for (RowId id = 0; id < end; ++id) {
    if (At(id).kind == EntryKind::kFree) end = FillGap(id, end);
  }
  Truncate(end);
}

void EntryStore::Truncate(RowId end) {
  gaps_ -= slots() - end;
  slots_.Truncate(end);
  // An index never shrinks by itself. One that is in use takes under 20 bytes an entry.
  constexpr uint64_t kWastefulBytes = 32;
  if (bucket_pages_->bytes() > kWastefulBytes * end + 2 * shards_.size() * sizeof(Bucket)) {
    BuildIndexes();
  }
}

void EntryStore::BuildIndexes() {
  shards_.clear();
  bucket_pages_ = std::make_unique<BucketPages>(options_.pages);
  shards_.reserve(options_.shards.size());
  for (uint32_t i = 0; i < options_.shards.size(); ++i)
    shards_.push_back({ShardIndex(*bucket_pages_, 1)});
  for (RowId id = 0; id < slots(); ++id) {
    if (At(id).kind != EntryKind::kFree) Index(id);
  }
}

}  // namespace parashard
