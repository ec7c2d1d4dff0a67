#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

namespace parashard {

// Bytes with shared ownership: a copy or a slice is another view of the same memory.
// Whoever allocates a buffer fills it before sharing it; after that it is read-only.
class Buffer {
 public:
  Buffer() = default;

  // Views memory that `owner` keeps alive.
  Buffer(std::shared_ptr<const void> owner, void* data, size_t size)
      : owner_(std::move(owner)), data_(static_cast<char*>(data)), size_(size) {}

  // Uninitialized memory for `count` values, aligned to a cache line.
  template <typename T = char>
  static Buffer Allocate(size_t count) {
    return AllocateBytes(count * sizeof(T));
  }

  template <typename T>
  static Buffer CopyOf(std::span<const T> values) {
    Buffer copy = Allocate<T>(values.size());
    if (!values.empty()) std::memcpy(copy.data(), values.data(), values.size_bytes());
    return copy;
  }
  static Buffer CopyOf(std::string_view bytes) { return CopyOf<char>(bytes); }

  // The bytes of all `parts` in a row. One part alone is shared, not copied.
  static Buffer Join(std::span<const Buffer> parts);

  // The values [first, first + count) of the buffer seen as an array of T.
  template <typename T = char>
  Buffer Slice(size_t first, size_t count) const {
    return {owner_, data_ + first * sizeof(T), count * sizeof(T)};
  }

  // As many of the bytes [first, first + count) as there are.
  Buffer Clip(size_t first, size_t count) const {
    first = std::min(first, size_);
    return Slice(first, std::min(count, size_ - first));
  }

  // `target` must be as large, and is either this very memory or apart from it.
  void CopyTo(const Buffer& target) const {
    if (size_ > 0 && target.data_ != data_) std::memcpy(target.data_, data_, size_);
  }

  template <typename T>
  std::span<T> As() const {
    return {reinterpret_cast<T*>(data_), size_ / sizeof(T)};
  }

  std::string_view view() const { return {data_, size_}; }
  char* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  static Buffer AllocateBytes(size_t size);

  std::shared_ptr<const void> owner_;
  char* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace parashard
