#include "table/index/slab_arena.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <new>

#include "absl/log/absl_check.h"

namespace parashard {
namespace {

constexpr size_t kSmallPage = 4 << 10;
constexpr size_t kHugePage = 2 << 20;
constexpr size_t kLargestSlab = 64 << 20;

}  // namespace

SlabArena::SlabArena(size_t item_bytes, PageSize pages)
    : item_bytes_(item_bytes),
      pages_(pages),
      slab_bits_(std::bit_width(kLargestSlab / item_bytes) - 1),
      slab_mask_((Id{1} << slab_bits_) - 1),
      mapping_bytes_((item_bytes << slab_bits_) + kHugePage),
      slabs_(std::make_unique_for_overwrite<char*[]>(kMaxSlabs)) {}

SlabArena::~SlabArena() {
  for (void* mapping : mappings_) munmap(mapping, mapping_bytes_);
}

void SlabArena::MapUpTo(uint64_t id) {
  ABSL_CHECK_LT(id, capacity());
  const std::lock_guard lock(mutex_);
  while (mappings_.size() << slab_bits_ <= id) MapSlab();
  // Ordinary pages at the very start keep a small table small. Until it outgrows them, its slab
  // also stays one mapping, and a process may have only so many.
  if (const uint64_t ordinary_items = kHugePage / item_bytes_; id < ordinary_items) {
    mapped_ = ordinary_items;
    return;
  }
  for (; pages_ == PageSize::kHuge && huge_slabs_ < mappings_.size(); ++huge_slabs_) {
    const size_t ordinary = huge_slabs_ == 0 ? kHugePage : 0;
    madvise(slabs_[huge_slabs_] + ordinary, mapping_bytes_ - kHugePage - ordinary, MADV_HUGEPAGE);
  }
  mapped_ = mappings_.size() << slab_bits_;
}

void SlabArena::Truncate(uint64_t count) {
  const size_t slab_bytes = mapping_bytes_ - kHugePage;
  for (uint64_t slab = count >> slab_bits_; slab << slab_bits_ < allocated_; ++slab) {
    const size_t used = slab == count >> slab_bits_ ? (count & slab_mask_) * item_bytes_ : 0;
    const bool is_huge = pages_ == PageSize::kHuge && (slab > 0 || used > kHugePage);
    const size_t page = is_huge ? kHugePage : kSmallPage;
    const size_t kept = (used + page - 1) / page * page;
    if (kept < slab_bytes) madvise(slabs_[slab] + kept, slab_bytes - kept, MADV_DONTNEED);
  }
  allocated_ = count;
}

void SlabArena::MapSlab() {
  void* mapping = mmap(nullptr, mapping_bytes_, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  const size_t slab_bytes = mapping_bytes_ - kHugePage;
  void* aligned = mapping;
  size_t space = mapping_bytes_;
  slabs_[mappings_.size()] = static_cast<char*>(std::align(kHugePage, slab_bytes, aligned, space));
  mappings_.push_back(mapping);
}

uint64_t SlabArena::resident_bytes() const {
  const uint64_t used = allocated() * item_bytes_;
  return pages_ == PageSize::kHuge && used > kHugePage ? used + kHugePage : used;
}

uint64_t SlabArena::capacity() const {
  return std::min<uint64_t>(kMaxSlabs << slab_bits_, std::numeric_limits<Id>::max());
}

}  // namespace parashard
