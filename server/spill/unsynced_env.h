#pragma once

#include "rocksdb/env.h"

namespace parashard {

// RocksDB's default environment, except that it syncs nothing. A live spill is thrown away after a
// crash, and a flush that waits for a busy disk would soon hold up the partition's requests.
rocksdb::Env* UnsyncedEnv();

}  // namespace parashard
