#pragma once

#include <cstdint>

#include "tests/support/cluster/fake_cluster.h"
#include "tests/support/fakes.h"

namespace parashard {

// For servers that log to `scratch`, may save there, and take a snapshot only by their log's bytes.
inline ServerOptions DurableOptions(const ScratchFolder& scratch, uint64_t snapshot_after_bytes) {
  return {.worker_threads = 2,
          .allowed_folders = {scratch.path()},
          .storage = {0, scratch / "servers"},
          .snapshot_after_bytes = snapshot_after_bytes,
          .snapshot_after_sizes = 0};
}

}  // namespace parashard
