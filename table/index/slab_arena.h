#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

namespace parashard {

// Huge pages make random reads faster, but each arena then wastes up to one of them.
enum class PageSize { kOrdinary, kHuge };

// A slab allocator for numbered items of one size. Items never move, and memory becomes resident
// only as they are touched. Thread-safe, except for Truncate.
class SlabArena {
 public:
  using Id = uint32_t;

  SlabArena(size_t item_bytes, PageSize pages);
  ~SlabArena();

  // Gives the next item, which is zeroed unless Truncate gave it back. The caller keeps the
  // total under capacity(). Throws std::bad_alloc if the system has no memory to map.
  Id Allocate() {
    const uint64_t id = allocated_.fetch_add(1, std::memory_order_relaxed);
    if (id >= mapped_.load(std::memory_order_acquire)) [[unlikely]]
      MapUpTo(id);
    return id;
  }

  // Gives back the items from `count` on, and their memory.
  void Truncate(uint64_t count);

  char* Get(Id id) const { return slabs_[id >> slab_bits_] + (id & slab_mask_) * item_bytes_; }

  uint64_t allocated() const { return allocated_.load(std::memory_order_relaxed); }
  // An upper bound.
  uint64_t resident_bytes() const;
  uint64_t capacity() const;

 private:
  static constexpr size_t kMaxSlabs = 1 << 15;

  void MapUpTo(uint64_t id);
  void MapSlab();

  const size_t item_bytes_;
  const PageSize pages_;
  const int slab_bits_;
  const Id slab_mask_;
  const size_t mapping_bytes_;
  // Never resized, so Get needs no lock.
  const std::unique_ptr<char*[]> slabs_;

  std::mutex mutex_;
  std::vector<void*> mappings_;
  size_t huge_slabs_ = 0;
  std::atomic<uint64_t> mapped_{0};
  alignas(64) std::atomic<uint64_t> allocated_{0};
};

}  // namespace parashard
