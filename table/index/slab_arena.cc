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

SlabArena::SlabArena(size_t item_bytes)
    : item_bytes_(item_bytes),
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
  mapped_ = mappings_.size() << slab_bits_;
}

void SlabArena::Truncate(uint64_t count) {
  const size_t slab_bytes = mapping_bytes_ - kHugePage;
  for (uint64_t slab = count >> slab_bits_; slab << slab_bits_ < allocated_; ++slab) {
    const size_t used = slab == count >> slab_bits_ ? (count & slab_mask_) * item_bytes_ : 0;
    const size_t page = slab == 0 && used <= kHugePage ? kSmallPage : kHugePage;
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
  char* slab = static_cast<char*>(std::align(kHugePage, slab_bytes, aligned, space));
  // Ordinary pages at the very start keep a small table small.
  const size_t ordinary = mappings_.empty() ? kHugePage : 0;
  madvise(slab + ordinary, slab_bytes - ordinary, MADV_HUGEPAGE);
  slabs_[mappings_.size()] = slab;
  mappings_.push_back(mapping);
}

uint64_t SlabArena::resident_bytes() const {
  const uint64_t used = allocated() * item_bytes_;
  return used <= kHugePage ? used : used + kHugePage;
}

uint64_t SlabArena::capacity() const {
  return std::min<uint64_t>(kMaxSlabs << slab_bits_, std::numeric_limits<Id>::max());
}

}  // namespace parashard
