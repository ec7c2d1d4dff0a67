#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

namespace parashard {

// Numbered items of one size, in large slabs on huge pages. Items never move, and memory
// becomes resident only as they are touched. Thread-safe.
class SlabArena {
 public:
  using Id = uint32_t;

  explicit SlabArena(size_t item_bytes);
  ~SlabArena();

  // Reserves `count` consecutive zeroed items and returns the first. The caller keeps the
  // total under capacity(). Throws std::bad_alloc if the system has no memory to map.
  Id Allocate(uint32_t count);

  char* Get(Id id) const { return slabs_[id >> slab_bits_] + (id & slab_mask_) * item_bytes_; }

  uint64_t allocated() const;
  uint64_t capacity() const;

 private:
  static constexpr size_t kMaxSlabs = 1 << 15;

  void MapSlab();

  const size_t item_bytes_;
  const int slab_bits_;
  const Id slab_mask_;
  const size_t mapping_bytes_;
  // Never resized, so Get needs no lock.
  const std::unique_ptr<char*[]> slabs_;

  mutable std::mutex mutex_;
  std::vector<void*> mappings_;
  uint64_t allocated_ = 0;
};

}  // namespace parashard
