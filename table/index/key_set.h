#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "common/hash.h"

namespace parashard {

// Numbers the distinct keys of a batch from 0, in order of first appearance.
class KeySet {
 public:
  // At most `capacity` distinct keys may be added.
  explicit KeySet(size_t capacity)
      : slots_(std::bit_ceil(2 * capacity + 2)), mask_(slots_.size() - 1) {
    keys_.reserve(capacity);
  }

  // Returns the key's number.
  uint32_t Add(Key key) {
    for (size_t slot = Mix(key) & mask_;; slot = (slot + 1) & mask_) {
      if (slots_[slot] == 0) {
        keys_.push_back(key);
        slots_[slot] = keys_.size();
      }
      if (keys_[slots_[slot] - 1] == key) return slots_[slot] - 1;
    }
  }

  std::optional<uint32_t> Find(Key key) const {
    for (size_t slot = Mix(key) & mask_; slots_[slot] != 0; slot = (slot + 1) & mask_) {
      if (keys_[slots_[slot] - 1] == key) return slots_[slot] - 1;
    }
    return std::nullopt;
  }

  const std::vector<Key>& keys() const { return keys_; }
  size_t bytes() const { return slots_.size() * sizeof(uint32_t) + keys_.capacity() * sizeof(Key); }
  size_t size() const { return keys_.size(); }
  std::vector<Key> TakeKeys() && { return std::move(keys_); }

 private:
  std::vector<uint32_t> slots_;  // A key's number plus one, or 0 if free.
  size_t mask_;
  std::vector<Key> keys_;
};

}  // namespace parashard
