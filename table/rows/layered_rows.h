#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "table/index/key_set.h"

namespace parashard {

// An immutable map from keys to weights. A later state shares memory with the one that it was made
// from: as in an LSM tree, it adds a layer and merges layers of similar size, so that a lookup
// visits few. Thread-safe.
class LayeredRows {
 public:
  // Of distinct keys.
  struct Changes {
    // Null `row` deletes.
    void Add(Key key, const float* row, size_t dim);

    std::vector<Key> keys;
    std::vector<float> weights;  // [keys, dim]
    std::vector<bool> is_deleted;
  };

  // For counting the memory that several states hold together.
  using Seen = absl::flat_hash_set<const void*>;

  explicit LayeredRows(size_t dim) : dim_(dim) {}

  LayeredRows With(const Changes& changes) const;

  // Null if it has none.
  const float* Find(Key key) const;

  uint64_t rows() const { return rows_; }
  // Of the layers that are not yet in `seen`, which gets them.
  uint64_t CountBytes(Seen& seen) const;

 private:
  struct Layer {
    KeySet keys;
    std::vector<float> weights;
    std::vector<bool> is_deleted;
  };

  // Adds `changes` as the top layer, except for deletions of keys that have no row.
  void Push(const Changes& changes);
  void MergeTop();

  size_t dim_;
  uint64_t rows_ = 0;
  std::vector<std::shared_ptr<const Layer>> layers_;  // The newest last.
};

}  // namespace parashard
