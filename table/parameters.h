#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "common/hash.h"
#include "common/status.h"
#include "table/entry.h"

namespace parashard {

// The distinct keys that one batch reads, for each of the model's tables in order.
using BatchKeys = std::vector<std::vector<Key>>;
// For each table, the weights or gradients of those keys, shaped [keys, dim].
using BatchRows = std::vector<std::vector<float>>;

// For each table, the shows and clicks of those keys, or none for one show each. A batch that has
// none for any table may leave the whole list empty.
using BatchCounts = std::vector<std::vector<Counts>>;

// What a training loop knows of where its parameters live, for one pass over its data.
// Batches go through Request, Take and, when training, Update, each in the same order.
// After an error, the pass is over. Not thread-safe.
class Parameters {
 public:
  virtual ~Parameters() = default;

  // Announces a batch, so that its rows can travel while earlier batches are computed.
  virtual absl::Status Request(std::shared_ptr<const BatchKeys> keys) = 0;

  // Waits for the rows of the oldest batch that was requested but not taken.
  virtual absl::StatusOr<BatchRows> Take() = 0;

  // Hands back the gradients of the batch last taken, summed over its `samples`.
  virtual absl::Status Update(BatchRows gradients, BatchCounts counts, uint32_t samples) = 0;

  // Says that this trainer's data has ended, and waits until its updates are applied.
  virtual absl::Status Finish() = 0;
};

}  // namespace parashard
