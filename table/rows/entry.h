#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

#include "common/hash.h"
#include "table/rows/day.h"

namespace parashard {

// How often a key was shown, and clicked.
struct Counts {
  Counts& operator+=(const Counts& more) {
    shows += more.shows;
    clicks += more.clicks;
    return *this;
  }
  bool operator==(const Counts&) const = default;

  float shows = 0;
  float clicks = 0;
};

// What a push counts for a key if it does not say.
inline constexpr Counts kOneShow{1, 0};

// The numbers of these enumerators are stored.
enum class EntryKind : uint8_t {
  kFree,
  kRow,
  kCandidate,  // Counted, but not yet admitted.
  kDeletion,   // A tombstone, which hides an older entry of its key.
};

// The header of one key's entry, with the same bytes in memory, in the spill and in checkpoints. A
// row's weights and optimizer state follow it.
struct Entry {
  static Entry Of(Key key, EntryKind kind) {
    Entry entry{.kind = kind};
    std::memcpy(entry.key_halves, &key, sizeof(key));
    return entry;
  }

  Key key() const {
    Key key = 0;
    std::memcpy(&key, key_halves, sizeof(key));
    return key;
  }
  float* values() { return reinterpret_cast<float*>(this + 1); }
  const float* values() const { return reinterpret_cast<const float*>(this + 1); }

  // With its values, in a table whose rows have `row_size` floats.
  size_t bytes(size_t row_size) const {
    return sizeof(Entry) + (kind == EntryKind::kRow ? row_size * sizeof(float) : 0);
  }

  // Clears the flags that matter only in memory.
  void ClearFlags() { dirty = pulled = references = captured = 0; }

  uint32_t key_halves[2];  // Entries are packed, so a key is aligned only as a float is.
  Counts counts;
  Day day;             // Of the last push.
  uint8_t generation;  // The low byte of the generation in which it last changed.
  EntryKind kind : 2;
  uint8_t dirty : 1;       // The cold store lacks it, or has an older state.
  uint8_t pulled : 1;      // A pull has already counted the next push's reference.
  uint8_t references : 2;  // ClockEviction's reference count.
  uint8_t captured : 2;    // A bit for each SnapshotKind that needs no more copy of it.
};
static_assert(sizeof(Entry) == 20 && alignof(Entry) == alignof(float));

// Copies of one table's entries, back to back.
class EntryList {
 public:
  explicit EntryList(size_t row_size) : row_size_(row_size) {}

  // The copy's flags are cleared. It is valid until the next Append.
  Entry& Append(const Entry& entry) {
    const size_t offset = bytes_.size();
    const char* first = reinterpret_cast<const char*>(&entry);
    bytes_.insert(bytes_.end(), first, first + entry.bytes(row_size_));
    ++size_;
    auto& copy = reinterpret_cast<Entry&>(bytes_[offset]);
    copy.ClearFlags();
    return copy;
  }

  template <typename Visit>
  void ForEach(Visit visit) const {
    for (size_t offset = 0; offset < bytes_.size();) {
      const auto& entry = reinterpret_cast<const Entry&>(bytes_[offset]);
      offset += entry.bytes(row_size_);
      visit(entry);
    }
  }

  void Reserve(size_t bytes) { bytes_.reserve(bytes); }
  void Clear() {
    bytes_.clear();
    size_ = 0;
  }

  size_t size() const { return size_; }
  std::string_view view() const { return {bytes_.data(), bytes_.size()}; }
  size_t capacity() const { return bytes_.capacity(); }

 private:
  size_t row_size_;
  size_t size_ = 0;
  std::vector<char> bytes_;
};

}  // namespace parashard
