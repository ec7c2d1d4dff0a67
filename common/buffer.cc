#include "common/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>

namespace parashard {

Buffer Buffer::Join(std::span<const Buffer> parts) {
  if (parts.size() == 1) return parts[0];
  size_t size = 0;
  for (const Buffer& part : parts) size += part.size();
  Buffer joined = Allocate(size);
  char* end = joined.data();
  for (const Buffer& part : parts) end = std::ranges::copy(part.view(), end).out;
  return joined;
}

Buffer Buffer::AllocateBytes(size_t size) {
  constexpr size_t kCacheLine = 64;
  size_t space = size + kCacheLine;
  std::shared_ptr<char[]> owner = std::make_shared_for_overwrite<char[]>(space);
  void* data = owner.get();
  std::align(kCacheLine, size, data, space);
  // Memory this large is never reused, and filling it would be mostly page faults.
  if (constexpr size_t kPage = 4096; size >= 32 << 20) {
    const size_t gap = -reinterpret_cast<uintptr_t>(data) % kPage;
    madvise(static_cast<char*>(data) + gap, size - gap - kPage, MADV_HUGEPAGE);
  }
  return {std::move(owner), data, size};
}

}  // namespace parashard
