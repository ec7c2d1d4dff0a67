#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <tuple>
#include <vector>

#include "common/status.h"
#include "table/rows/entry.h"

namespace parashard {

// An iterator over the entries of one logical shard, in ascending order of their keys.
class Cursor {
 public:
  virtual ~Cursor() = default;

  // Valid until the next call. Null at the end, and after an error.
  virtual const Entry* Next() = 0;

  // Must be checked after the end.
  virtual absl::Status status() const = 0;
};

// Calls visit(entry) for all that `cursor` gives. An error of either ends it.
template <typename Visit>
absl::Status ForEach(Cursor& cursor, Visit visit) {
  while (const Entry* entry = cursor.Next()) PS_RETURN_IF_ERROR(visit(*entry));
  return cursor.status();
}

// For entries that lie back to back: the shard, key and address of each, by shard and then by key.
std::vector<std::tuple<uint32_t, Key, const Entry*>> InStoredOrder(std::string_view entries,
                                                                   size_t row_size);

// The keys of `entries` must be distinct.
std::unique_ptr<Cursor> Sorted(EntryList entries);

// The entries of both. For a key that is in both, that of `newer`.
std::unique_ptr<Cursor> Overlay(std::unique_ptr<Cursor> newer, std::unique_ptr<Cursor> older);

std::unique_ptr<Cursor> Filter(std::unique_ptr<Cursor> cursor,
                               std::function<bool(const Entry&)> keep);

}  // namespace parashard
