#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "common/concurrency/interrupt.h"
#include "common/hash.h"
#include "table/rows/entry.h"
#include "table/spec.h"

namespace parashard {

class ShardOrder;

// The keys of one batch, for each of the model's tables in order.
using BatchKeys = std::vector<std::vector<Key>>;
// For each table, the key plan of those keys, or null if none has been made.
using KeyPlans = std::vector<std::shared_ptr<const ShardOrder>>;
// For each table, the weights or gradients of those keys, shaped [keys, dim].
using BatchRows = std::vector<std::vector<float>>;

// For each table, the shows and clicks of those keys, or none for one show each. A batch that has
// none for any table may leave the whole list empty.
using BatchCounts = std::vector<std::vector<Counts>>;

// The gradients of one step. Each table's keys are distinct.
struct BatchUpdate {
  // Checks that it has finite gradients and sound counts for each of `tables`.
  absl::Status Check(std::span<const TableSpec> tables) const;

  std::span<const Counts> CountsOf(size_t table) const {
    return counts.empty() ? std::span<const Counts>() : counts[table];
  }

  std::shared_ptr<const BatchKeys> keys;
  BatchRows gradients;  // Summed over the samples.
  BatchCounts counts;
  uint32_t samples = 1;  // A dense table's gradients are divided by this.
};

// A training loop's interface to its parameters, wherever they live. A call that is interrupted or
// given a bad update may be made again; after any other error, training is over. Not thread-safe.
class Parameters {
 public:
  virtual ~Parameters() = default;

  // Prefetches a batch's rows, which travel while earlier batches are computed. `step` is the
  // number of updates that will have been made by the time the batch is taken.
  virtual absl::Status Request(std::shared_ptr<const BatchKeys> keys, uint64_t step) = 0;

  // The same for a caller that has made plans ahead, so that the keys are not hashed again.
  virtual absl::Status RequestPlanned(std::shared_ptr<const BatchKeys> keys, const KeyPlans&,
                                      uint64_t step) {
    return Request(std::move(keys), step);
  }

  // Waits for the rows of the oldest batch that was requested but not taken.
  virtual absl::StatusOr<BatchRows> Take(const Interrupt& interrupt) = 0;

  // Makes one step. It costs less if its keys are those of the batch last taken.
  virtual absl::Status Update(BatchUpdate update, const Interrupt& interrupt) = 0;

  // Waits until all updates so far are applied where other readers see them.
  virtual absl::Status Flush(const Interrupt& interrupt) = 0;

  // Flushes, and says that this trainer's data has ended, so that others no longer wait for it.
  virtual absl::Status Finish() { return Flush(nullptr); }
};

}  // namespace parashard
