#include "table/index/shard_index.h"

#include <algorithm>
#include <utility>

namespace parashard {

Bucket* BucketPages::Take() {
  if (free_.empty()) return reinterpret_cast<Bucket*>(arena_.Get(arena_.Allocate()));
  Bucket* page = free_.back();
  free_.pop_back();
  std::fill_n(page, kBucketsPerPage, Bucket{});
  return page;
}

void BucketPages::Return(Bucket* page) { free_.push_back(page); }

ShardIndex::ShardIndex(BucketPages& pages, uint32_t bucket_count)
    : bucket_count_(bucket_count), source_(&pages) {
  if (bucket_count < BucketPages::kBucketsPerPage) {
    small_ = std::make_unique<Bucket[]>(bucket_count);
    pages_ = {small_.get()};
    pages.CountSmall(bucket_count);
    return;
  }
  pages_.resize((bucket_count + BucketPages::kBucketsPerPage - 1) / BucketPages::kBucketsPerPage);
  std::ranges::generate(pages_, [&] { return pages.Take(); });
}

// Rows come in about the order of their buckets. Insert would read each bucket's tags just after
// writing one, which stalls the processor, so the taken slots are counted aside.
ShardIndex::ShardIndex(BucketPages& pages, uint32_t bucket_count, std::span<const uint64_t> hashes,
                       std::span<const RowId> rows)
    : ShardIndex(pages, bucket_count) {
  size_ = rows.size();
  std::vector<uint16_t> taken(bucket_count);
  for (size_t i = 0; i < rows.size(); ++i) {
    uint32_t position = Home(hashes[i]);
    for (; taken[position] == Bucket::kSlots; position = Next(position)) ++At(position).overflow;
    Bucket& bucket = At(position);
    const uint32_t slot = taken[position]++;
    bucket.tags[slot] = Bucket::Tag(hashes[i]);
    bucket.rows[slot] = rows[i];
  }
}

ShardIndex& ShardIndex::operator=(ShardIndex&& other) noexcept {
  std::swap(pages_, other.pages_);
  std::swap(bucket_count_, other.bucket_count_);
  std::swap(size_, other.size_);
  std::swap(source_, other.source_);
  std::swap(small_, other.small_);
  return *this;
}

ShardIndex::~ShardIndex() {
  if (small_ != nullptr) {
    source_->CountSmall(-int64_t{bucket_count_});
    return;
  }
  for (Bucket* page : pages_) source_->Return(page);
}

void ShardIndex::Insert(uint64_t hash, RowId row) {
  ++size_;
  for (uint32_t position = Home(hash);; position = Next(position)) {
    Bucket& bucket = At(position);
    if (const uint32_t free_slots = bucket.Match(0)) {
      const int slot = std::countr_zero(free_slots);
      bucket.tags[slot] = Bucket::Tag(hash);
      bucket.rows[slot] = row;
      return;
    }
    ++bucket.overflow;
  }
}

void ShardIndex::Erase(uint64_t hash, RowId row) {
  --size_;
  for (uint32_t position = Home(hash);; position = Next(position)) {
    Bucket& bucket = At(position);
    if (const uint32_t slot = bucket.SlotOf(hash, row); slot < Bucket::kSlots) {
      bucket.tags[slot] = 0;
      return;
    }
    --bucket.overflow;
  }
}

void ShardIndex::Move(uint64_t hash, RowId from, RowId to) {
  for (uint32_t position = Home(hash);; position = Next(position)) {
    Bucket& bucket = At(position);
    if (const uint32_t slot = bucket.SlotOf(hash, from); slot < Bucket::kSlots) {
      bucket.rows[slot] = to;
      return;
    }
  }
}

std::vector<RowId> ShardIndex::Rows() const {
  std::vector<RowId> rows(size_ + 1);
  size_t count = 0;
  for (uint32_t position = 0; position < bucket_count_; ++position) {
    const Bucket& bucket = At(position);
    // Each is written and then perhaps kept, as a branch would often be mispredicted.
    for (uint32_t slot = 0; slot < Bucket::kSlots; ++slot) {
      rows[count] = bucket.rows[slot];
      count += bucket.tags[slot] != 0 ? 1 : 0;
    }
  }
  rows.pop_back();
  return rows;
}

}  // namespace parashard
