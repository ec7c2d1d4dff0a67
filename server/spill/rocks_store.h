#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "rocksdb/db.h"
#include "table/rows/cold_store.h"

namespace parashard {

// One table's entries in `db`, which must outlive the store. docs/internals/server-folder.md has
// the layout. It adds the keys that it is asked for to `lookups`.
std::unique_ptr<ColdStore> NewRocksStore(rocksdb::DB& db, uint32_t table_id, size_t row_size,
                                         std::atomic<uint64_t>& lookups);

// An error names `folder`.
absl::Status SpillStatus(const std::string& folder, const rocksdb::Status& status);

}  // namespace parashard
