#include "common/buffer.h"

namespace parashard {

Buffer Buffer::AllocateBytes(size_t size) {
  constexpr size_t kCacheLine = 64;
  size_t room = size + kCacheLine;
  std::shared_ptr<char[]> owner = std::make_shared_for_overwrite<char[]>(room);
  void* data = owner.get();
  std::align(kCacheLine, size, data, room);
  return {std::move(owner), data, size};
}

}  // namespace parashard
