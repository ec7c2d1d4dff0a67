#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "common/concurrency/cancellation.h"
#include "table/rows/cold_store.h"

namespace rocksdb {
class DB;
}

namespace parashard {

// The disk tier of a partition's tables: one RocksDB database with a cold store for each table.
// RocksDB's own log is off, so after a crash only a pinned copy is usable. Thread-safe.
class Spill {
 public:
  // Opens or creates the database, with about `memory` bytes for its buffers, indexes and filters.
  // An error of its background work cancels `failure`, which must outlive it.
  static absl::StatusOr<std::unique_ptr<Spill>> Open(const std::string& folder, uint64_t memory,
                                                     Cancellation& failure);
  ~Spill();

  // The spill must outlive the store.
  std::unique_ptr<ColdStore> StoreOf(uint32_t table_id, size_t row_size);

  // Makes `folder` a RocksDB checkpoint, which shares this database's table files. Syncs nothing.
  absl::Status Pin(const std::string& folder);

  // How many keys its stores have been asked for.
  uint64_t lookups() const { return lookups_; }

  // The size of its files on disk.
  uint64_t file_bytes() const;

  // Reads all files. An error names the one at fault.
  absl::Status Verify();

 private:
  explicit Spill(std::unique_ptr<rocksdb::DB> db);

  const std::unique_ptr<rocksdb::DB> db_;
  std::atomic<uint64_t> lookups_{0};
};

}  // namespace parashard
