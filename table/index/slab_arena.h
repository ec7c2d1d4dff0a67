#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace parashard {

// Huge pages make random reads faster, but each arena then wastes up to one of them.
enum class PageSize { kOrdinary, kHuge };

// A slab allocator for numbered items of one size. Items never move, and memory becomes resident
// only as they are touched. Not thread-safe.
class SlabArena {
 public:
  using Id = uint32_t;

  static constexpr uint64_t kCapacity = std::numeric_limits<Id>::max();

  SlabArena(size_t item_bytes, PageSize pages);
  SlabArena(const SlabArena&) = delete;
  ~SlabArena();

  // Gives the next item, which is zeroed unless Truncate gave it back. The caller keeps the
  // total under kCapacity. Throws std::bad_alloc if the system has no memory to map.
  Id Allocate() {
    if (allocated_ >= slabs_.size() << slab_bits_) [[unlikely]]
      MapSlabs();
    return allocated_++;
  }

  // Gives back the items from `count` on, and their memory.
  void Truncate(uint64_t count);

  char* Get(Id id) const { return slabs_[id >> slab_bits_] + (id & slab_mask_) * item_bytes_; }

  uint64_t allocated() const { return allocated_; }
  // An upper bound.
  uint64_t resident_bytes() const;

 private:
  // A run of slabs. The first is small and on ordinary pages, so that a small table takes little
  // memory and little address space.
  struct Mapping {
    std::span<char> whole;
    std::span<char> slabs;
    bool is_huge;
  };

  void MapSlabs();

  const size_t item_bytes_;
  const PageSize pages_;
  const int slab_bits_;
  const Id slab_mask_;
  std::vector<char*> slabs_;
  std::vector<Mapping> mappings_;
  uint64_t allocated_ = 0;
};

}  // namespace parashard
