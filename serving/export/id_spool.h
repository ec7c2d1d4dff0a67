#pragma once

#include <compare>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "common/hash.h"
#include "common/os/temporary_files.h"
#include "table/index/shards.h"

namespace parashard {

// One way in which a model's data has written the id of a key.
struct IdText {
  auto operator<=>(const IdText&) const = default;

  Key key;
  std::string name_space;
  std::string text;
};

// Sorts the texts of any number of ids by their keys' shards, in a temporary file, so that an
// export needs only one shard's in memory. Not thread-safe.
class IdSpool {
 public:
  static absl::StatusOr<IdSpool> Create();

  // An id may come any number of times.
  absl::Status Add(Key key, std::string_view name_space, std::string_view text);
  // The distinct ones, in order.
  absl::StatusOr<std::vector<IdText>> Read(uint32_t shard) const;

 private:
  struct Extent {
    uint64_t offset;
    uint64_t size;
  };
  struct Shard {
    std::vector<Extent> written;
    std::string unwritten;
  };

  TemporaryFile file_;
  uint64_t file_bytes_ = 0;
  std::vector<Shard> shards_ = std::vector<Shard>(kShardCount);
  absl::flat_hash_set<uint64_t> recent_;  // Hashes of what need not be added again.
};

}  // namespace parashard
