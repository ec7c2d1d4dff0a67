#include "common/buffer.h"

#include <algorithm>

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
  size_t room = size + kCacheLine;
  std::shared_ptr<char[]> owner = std::make_shared_for_overwrite<char[]>(room);
  void* data = owner.get();
  std::align(kCacheLine, size, data, room);
  return {std::move(owner), data, size};
}

}  // namespace parashard
