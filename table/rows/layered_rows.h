#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "common/hash.h"
#include "table/rows/block_store.h"

namespace parashard {

// An immutable map from the keys of one shard to their weights. A later state shares memory with
// the one that it was made from: as in an LSM tree, it adds a layer and merges layers of similar
// size, so that a lookup visits few. Thread-safe.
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

  static constexpr size_t BytesPerRow(size_t dim) {
    return sizeof(uint32_t) + sizeof(Key) + dim * sizeof(float);
  }

  explicit LayeredRows(size_t dim) : dim_(dim) {}

  // The new layer goes into `store`.
  absl::StatusOr<LayeredRows> With(Changes changes, BlockStore& store) const;

  // Null if it has none.
  const float* Find(Key key) const;
  // The two reads from the oldest layer that a later Find will make, in their order.
  void PrefetchBucket(Key key) const;
  void PrefetchRow(Key key) const;

  uint64_t rows() const { return rows_; }
  // These two are for the layers that are not yet in `seen`, which gets them.
  uint64_t CountBytes(Seen& seen) const;
  // See BlockStore::UnmapPages.
  void UnmapPages(Seen& seen) const;

 private:
  // A hash table in one block, with as many buckets as records. The block has the number of each
  // bucket's first record, and the end; then the records, each a key and its weights; then a bit
  // for each record that is a deletion. A lookup so reads two places, even on disk.
  struct Layer {
    static Layer Of(const Changes& changes, size_t dim);

    uint32_t* starts() const { return block.As<uint32_t>().data(); }
    char* record(size_t index) const {
      return block.data() + (size + 1) * sizeof(uint32_t) + index * record_bytes;
    }
    uint32_t* deleted_bits() const { return reinterpret_cast<uint32_t*>(record(size)); }
    uint32_t BucketOf(Key key) const;
    Key KeyAt(uint32_t index) const;
    // Null for a deletion.
    const float* RowAt(uint32_t index) const;

    Buffer block;
    size_t size;
    size_t record_bytes;
    bool has_deletions = false;
    bool is_on_disk = false;
  };

  // Adds to `changes` what the top layer has of other keys, and removes that layer.
  void MergeTopInto(Changes& changes);
  // Leaves out the deletions of keys that have no row.
  Changes Effective(const Changes& changes) const;

  size_t dim_;
  uint64_t rows_ = 0;
  std::vector<Layer> layers_;  // The newest last.
};

}  // namespace parashard
