#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

#include "common/buffer.h"
#include "common/os/descriptor.h"

namespace parashard {

// One direction of a link in shared memory: an arena of reference-counted blocks, and a
// single-producer, single-consumer ring that lists the blocks which hold messages.
struct SharedQueue {
  static constexpr uint32_t kPageBytes = 4096;
  static constexpr uint32_t kPages = 2048;

  // How many messages were ever written. The ring cannot overflow, as each unread one holds a page.
  alignas(64) std::atomic<uint32_t> written;
  // The receiver sleeps, and the sender must ring its bell.
  alignas(64) std::atomic<uint32_t> wants_signal;
  alignas(64) std::array<std::atomic<uint32_t>, kPages> ring;  // First pages of blocks.
  std::array<std::atomic<uint32_t>, kPages> references;        // By a block's first page.
  alignas(kPageBytes) std::array<char, size_t{kPages} * kPageBytes> arena;
};

struct SharedLayout {
  uint64_t nonce;
  SharedQueue requests;
  SharedQueue replies;
};

// A mapping of an anonymous memory file, which no name leads to and no limit of /dev/shm bounds.
// Its size is sealed, so neither side can make the other's accesses fail. Pages take memory only
// once they are used. A forked child does not inherit it.
class SharedMemory {
 public:
  // For the client. The server opens `file` through /proc.
  static absl::StatusOr<std::shared_ptr<SharedMemory>> Create(Descriptor& file);
  static absl::StatusOr<std::shared_ptr<SharedMemory>> Map(const Descriptor& file);
  ~SharedMemory();

  SharedLayout& layout() const { return *layout_; }

 private:
  explicit SharedMemory(SharedLayout* layout) : layout_(layout) {}

  SharedLayout* const layout_;
};

// Takes over one reference to the block that begins at `page`, until the result is destroyed.
std::shared_ptr<const void> AdoptBlock(std::shared_ptr<SharedMemory> memory, SharedQueue& queue,
                                       uint32_t page);

// The sender's first-fit allocator for a queue's arena. First fit keeps the memory in use small,
// and in the cache. The blocks' extents are private, so a faulty receiver can spoil only what it is
// sent. Not thread-safe.
class BlockAllocator {
 public:
  explicit BlockAllocator(SharedQueue& queue) : queue_(queue) {}

  // Gives the first page of a block that has one reference, or nothing if the arena is too full.
  std::optional<uint32_t> Allocate(size_t bytes);
  // The first page of the block that holds `frame`, or nothing if that lies elsewhere.
  std::optional<uint32_t> BlockOf(const Buffer& frame) const;

 private:
  SharedQueue& queue_;
  std::array<uint16_t, SharedQueue::kPages> lengths_{};  // Not 0 where a block begins.
  std::array<uint16_t, SharedQueue::kPages>
      blocks_{};  // For each page, the block that last had it.
};

}  // namespace parashard
