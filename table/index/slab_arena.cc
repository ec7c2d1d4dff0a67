#include "table/index/slab_arena.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <memory>
#include <new>

namespace parashard {
namespace {

constexpr size_t kSmallPage = 4 << 10;
constexpr size_t kHugePage = 2 << 20;
// Unless one item is larger.
constexpr size_t kLargestSlab = 1 << 20;

}  // namespace

SlabArena::SlabArena(size_t item_bytes, PageSize pages)
    : item_bytes_(item_bytes),
      pages_(pages),
      slab_bits_(std::bit_width(std::max<size_t>(1, kLargestSlab / item_bytes)) - 1),
      slab_mask_((Id{1} << slab_bits_) - 1) {}

SlabArena::~SlabArena() {
  for (const Mapping& mapping : mappings_) munmap(mapping.whole.data(), mapping.whole.size());
}

void SlabArena::MapSlabs() {
  const size_t count = mappings_.empty() ? 2 : 64;
  const size_t slab_bytes = item_bytes_ << slab_bits_;
  const bool is_huge = pages_ == PageSize::kHuge && !mappings_.empty();
  const size_t alignment = is_huge ? kHugePage : kSmallPage;
  const size_t mapped_bytes = count * slab_bytes + alignment;
  void* whole = mmap(nullptr, mapped_bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (whole == MAP_FAILED) throw std::bad_alloc();
  void* aligned = whole;
  size_t space = mapped_bytes;
  const std::span slabs(
      static_cast<char*>(std::align(alignment, count * slab_bytes, aligned, space)),
      count * slab_bytes);
  mappings_.push_back({{static_cast<char*>(whole), mapped_bytes}, slabs, is_huge});
  if (is_huge) madvise(slabs.data(), slabs.size(), MADV_HUGEPAGE);
  for (size_t slab = 0; slab < count; ++slab) slabs_.push_back(&slabs[slab * slab_bytes]);
}

void SlabArena::Truncate(uint64_t count) {
  const uint64_t used = count * item_bytes_;
  uint64_t start = 0;
  for (const auto& [whole, slabs, is_huge] : mappings_) {
    if (start >= allocated_ * item_bytes_) break;
    const size_t page = is_huge ? kHugePage : kSmallPage;
    const size_t kept = (used - std::min(used, start) + page - 1) / page * page;
    if (kept < slabs.size()) madvise(&slabs[kept], slabs.size() - kept, MADV_DONTNEED);
    start += slabs.size();
  }
  allocated_ = count;
}

uint64_t SlabArena::resident_bytes() const {
  const uint64_t used = allocated_ * item_bytes_;
  const bool is_on_huge_page =
      pages_ == PageSize::kHuge && used > 0 && used > mappings_[0].slabs.size();
  return is_on_huge_page ? used + kHugePage : used;
}

}  // namespace parashard
