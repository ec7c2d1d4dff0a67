#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "absl/functional/function_ref.h"
#include "table/rows/cursor.h"

namespace parashard {

// The entries of a cold store at one moment.
class ColdView {
 public:
  virtual ~ColdView() = default;

  // The view must outlive the cursor.
  virtual std::unique_ptr<Cursor> Read(uint32_t shard) const = 0;
};

// The disk tier of one table, which takes the entries that are evicted from memory. Thread-safe.
class ColdStore {
 public:
  virtual ~ColdStore() = default;

  // Calls found(i, entry) for each of keys[i] that has one.
  virtual absl::Status Read(std::span<const Key> keys,
                            absl::FunctionRef<void(size_t, const Entry&)> found) = 0;

  // Replaces the entries of these keys, which must be distinct. A deletion removes its key's.
  virtual absl::Status Write(const EntryList& entries) = 0;

  virtual std::unique_ptr<ColdView> View() = 0;
};

}  // namespace parashard
