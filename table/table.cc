#include "table/table.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include "common/text.h"
#include "table/kernels.h"
#include "table/row_ops.h"
#include "table/shards.h"

namespace parashard {
namespace {

// How many keys have their memory requested at once.
constexpr size_t kGroup = 64;

size_t RowBytes(size_t floats) { return sizeof(Key) + floats * sizeof(float); }

// Rows are packed, so a key is aligned only as a float is.
Key KeyOf(const char* row) {
  Key key = 0;
  std::memcpy(&key, row, sizeof(key));
  return key;
}

float* WeightsOf(char* row) { return reinterpret_cast<float*>(row + sizeof(Key)); }

// Some rows may be null. The processor streams in the middle of a long row by itself.
[[gnu::always_inline]] inline void PrefetchRows(std::span<char* const> rows, size_t bytes) {
  constexpr size_t kCacheLine = 64;
  const size_t last = std::min(bytes, 4 * kCacheLine) - 1;
  for (const char* row : rows) {
    if (row == nullptr) continue;
    __builtin_prefetch(row);
    __builtin_prefetch(row + last);
  }
  for (size_t offset = kCacheLine; offset < last; offset += kCacheLine) {
    for (const char* row : rows) {
      if (row != nullptr) __builtin_prefetch(row + offset);
    }
  }
}

// The next size of an index, on a ladder of sizes whose rungs are offset from shard to shard.
// Shards fill at the same pace; this way they grow one at a time instead of all in one push.
uint32_t NextBucketCount(uint32_t shard, uint32_t current) {
  constexpr double kGrowth = 1.5;
  constexpr uint32_t kScatter = 633;  // Odd, so that any range of shards meets all offsets evenly.
  double size =
      std::pow(kGrowth, static_cast<double>(shard * kScatter % kShardCount) / kShardCount);
  while (size < current + 1) size *= kGrowth;
  return static_cast<uint32_t>(size);
}

}  // namespace

Table::Table(TableSpec spec)
    : spec_(std::move(spec)),
      initializer_(spec_),
      rows_per_reservation_(std::max<size_t>(1, 1024 / RowBytes(spec_.row_size()))),
      rows_(RowBytes(spec_.row_size())) {
  shards_.reserve(kShardCount);
  for (uint32_t i = 0; i < kShardCount; ++i) shards_.push_back({ShardIndex(bucket_pages_, 1)});
}

// A lookup is two dependent cache misses, the bucket and then the row. Keys go through each stage
// in groups, and each group's prefetches have a loop to themselves: a prefetch waits for its page
// walk, and the processor overlaps only those walks that lie close together in the code.
template <typename Visit>
void Table::Locate(std::span<const Key> keys, std::span<const RowId> hints, size_t floats,
                   Visit visit) const {
  std::array<RowId, kGroup> ids;
  std::array<char*, kGroup> rows;
  for (size_t first = 0; first < keys.size(); first += kGroup) {
    const size_t count = std::min(kGroup, keys.size() - first);
    if (!hints.empty()) std::copy_n(&hints[first], count, ids.begin());
    // New rows need their buckets, so a group with many of them is better off without its hints.
    if (hints.empty() || std::count(ids.begin(), ids.begin() + count, kNoRow) > 2) {
      Guess(keys.subspan(first, count), keys.subspan(first + count), ids.data());
    }
    for (size_t i = 0; i < count; ++i) rows[i] = ids[i] == kNoRow ? nullptr : rows_.Get(ids[i]);
    PrefetchRows({rows.data(), count}, RowBytes(floats));
    for (size_t i = 0; i < count; ++i) {
      if (rows[i] == nullptr || KeyOf(rows[i]) != keys[first + i]) [[unlikely]] {
        ids[i] = Find(keys[first + i]);
        rows[i] = ids[i] == kNoRow ? nullptr : rows_.Get(ids[i]);
      }
      visit(first + i, ids[i], rows[i] == nullptr ? nullptr : WeightsOf(rows[i]));
    }
  }
}

void Table::Guess(std::span<const Key> keys, std::span<const Key> later, RowId* guesses) const {
  std::array<uint64_t, kGroup> hashes;
  std::array<const Bucket*, kGroup> buckets;
  for (size_t i = 0; i < keys.size(); ++i) {
    hashes[i] = Mix(keys[i]);
    buckets[i] = &shards_[ShardOfHash(hashes[i])].index.HomeBucket(hashes[i]);
  }
  for (size_t i = 0; i < keys.size(); ++i) __builtin_prefetch(buckets[i]);
  // Keys mostly come in shard order, so a few of them tell which shards the next group meets.
  for (size_t i = 0; i < std::min(later.size(), kGroup); i += 8)
    shards_[ShardOf(later[i])].index.PrefetchPageList();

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
    guesses[i] = shards_[ShardOfHash(hashes[i])].index.Find(hashes[i], [](RowId) { return true; });
  }
}

RowId Table::Find(Key key) const {
  const uint64_t hash = Mix(key);
  return shards_[ShardOfHash(hash)].index.Find(
      hash, [&](RowId id) { return KeyOf(rows_.Get(id)) == key; });
}

template <typename Visit>
void Table::Scan(const ShardIndex& index, Visit visit) const {
  const std::vector<RowId> ids = index.Rows();
  for (size_t first = 0; first < ids.size(); first += kGroup) {
    const auto group = std::span(ids).subspan(first, std::min(kGroup, ids.size() - first));
    for (const RowId id : group) __builtin_prefetch(rows_.Get(id));
    for (const RowId id : group) visit(KeyOf(rows_.Get(id)), id);
  }
}

void Table::Pull(std::span<const Key> keys, Missing missing, std::span<float> weights,
                 std::span<RowId> found) const {
  const size_t dim = spec_.dim;
  Locate(keys, {}, dim, [&](size_t i, RowId id, const float* row) {
    if (!found.empty()) found[i] = id;
    float* out = &weights[i * dim];
    if (row != nullptr) {
      CopyRow(row, dim, out);
    } else if (missing == Missing::kInitialValue) {
      initializer_.FillWeights(keys[i], out);
    } else {
      std::fill_n(out, dim, 0.0F);
    }
  });
}

void Table::Push(std::span<const Key> keys, std::span<const float> gradients, float scale,
                 std::span<const RowId> found) {
  // Rows are updated in small groups, while they are still in the nearest cache.
  std::array<float*, kGroup> group;
  Locate(keys, found, spec_.row_size(), [&](size_t i, RowId, float* row) {
    if (row == nullptr) {
      row = AddRow(keys[i]);
      initializer_.FillWeights(keys[i], row);
    }
    const size_t place = i % group.size();
    group[place] = row;
    if (place + 1 == group.size() || i + 1 == keys.size()) {
      UpdateRows(spec_.optimizer, spec_.dim, {group.data(), place + 1},
                 &gradients[(i - place) * spec_.dim], scale);
    }
  });
}

void Table::InsertIfAbsent(std::span<const Key> keys, std::span<const float> weights) {
  Locate(keys, {}, 0, [&](size_t i, RowId, const float* row) {
    if (row == nullptr) CopyRow(&weights[i * spec_.dim], spec_.dim, AddRow(keys[i]));
  });
}

void Table::Export(std::span<const Key> keys, std::span<float> rows) const {
  const size_t size = spec_.row_size();
  Locate(keys, {}, size,
         [&](size_t i, RowId, const float* row) { CopyRow(row, size, &rows[i * size]); });
}

void Table::Import(std::span<const Key> keys, std::span<const float> rows) {
  const size_t size = spec_.row_size();
  Locate(keys, {}, size, [&](size_t i, RowId, float* row) {
    CopyRow(&rows[i * size], size, row != nullptr ? row : AddRow(keys[i]));
  });
}

std::vector<Key> Table::KeysOf(uint32_t shard) const {
  std::vector<Key> keys;
  keys.reserve(shards_[shard].index.size());
  Scan(shards_[shard].index, [&](Key key, RowId) { keys.push_back(key); });
  std::ranges::sort(keys);
  return keys;
}

absl::Status Table::CheckRoom() const {
  // The last tenth is left for the pushes that were accepted but are not yet applied.
  const uint64_t limit = rows_.capacity() / 10 * 9;
  if (rows_.allocated() < limit) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("table ", Quoted(spec_.name), " has reached ", WithCommas(limit),
                   " rows, the most that one server can address. Use more servers."));
}

uint64_t Table::size() const {
  uint64_t total = 0;
  for (const Shard& shard : shards_) total += shard.index.size();
  return total;
}

float* Table::AddRow(Key key) {
  const uint64_t hash = Mix(key);
  Shard& shard = shards_[ShardOfHash(hash)];
  if (shard.index.full()) Grow(ShardOfHash(hash));
  if (shard.next_row == shard.end_row) {
    shard.next_row = rows_.Allocate(rows_per_reservation_);
    shard.end_row = shard.next_row + rows_per_reservation_;
  }
  const RowId id = shard.next_row++;
  shard.index.Insert(hash, id);
  char* row = rows_.Get(id);
  std::memcpy(row, &key, sizeof(key));
  initializer_.FillState(WeightsOf(row) + spec_.dim);
  return WeightsOf(row);
}

void Table::Grow(uint32_t shard) {
  ShardIndex& index = shards_[shard].index;
  ShardIndex larger(bucket_pages_, NextBucketCount(shard, index.bucket_count()));
  Scan(index, [&](Key key, RowId id) { larger.Insert(Mix(key), id); });
  index = std::move(larger);
}

}  // namespace parashard
