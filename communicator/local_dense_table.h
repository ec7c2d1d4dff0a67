#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "common/concurrency/interrupt.h"
#include "common/concurrency/thread_pool.h"
#include "communicator/client/table_client.h"

namespace parashard {

// A write-back cache of a whole dense table, optimizer state included, for a trainer that is the
// table's only writer. Its steps give the same bits as the servers' would, and send nothing.
//
// The servers' rows are stale from the first Step until WriteBack, so no checkpoint may begin in
// between. Not thread-safe.
class LocalDenseTable {
 public:
  // `client` must outlive this, and hold the table.
  LocalDenseTable(TableClient& client, TableSpec spec);

  // Replaces the cache with the servers' rows, and returns their weights.
  absl::StatusOr<std::vector<float>> Fetch(const Interrupt& interrupt);

  // Takes an optimizer step with the mean of `gradients`, which are summed over `samples`, and
  // writes the new `weights`. Both are shaped as Fetch's result. A gradient that a push would
  // refuse is an error, after which only Fetch may be called.
  absl::Status Step(std::span<const float> gradients, uint32_t samples, ThreadPool& pool,
                    std::span<float> weights);

  // Returns once the servers have every step since Fetch.
  absl::Status WriteBack();

 private:
  TableClient& client_;
  const TableSpec spec_;
  const size_t width_;        // Of a whole row.
  std::vector<Key> keys_;     // In the order of their hashes, as whole rows travel.
  std::vector<float> cache_;  // The whole rows by key, so that a step reads them front to back.
  std::vector<float*> rows_;  // Where each begins.
  uint64_t unwritten_steps_ = 0;
};

}  // namespace parashard
