#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "common/concurrency/future.h"
#include "dataset/batch/batch_plan.h"
#include "table/spec.h"

namespace parashard {

struct PassTable {
  TableSpec spec;
  std::vector<uint32_t> slots;  // Those whose ids are its keys. A dense table has none.
};

// What a trainer's passes hold, and in how many bytes of its device.
struct PassShape {
  std::vector<PassTable> tables;
  uint64_t memory;
};

// The distinct keys of as many steps as fit in a device's memory. All trainers' keys together are
// sharded over their devices, so each device holds about as many rows as the largest working set
// has keys, or fewer.
struct WorkingSet {
  static constexpr uint64_t kToTheEnd = UINT64_MAX;

  // The working set has at least one step.
  static absl::StatusOr<WorkingSet> Make(const BatchPlan& samples, uint64_t first_step,
                                         const PassShape& shape, const Interrupt& interrupt);

  // Holds for the same samples in any order. Fails unless all their keys fit.
  static absl::StatusOr<WorkingSet> ForAnyOrder(const BatchPlan& samples, const PassShape& shape,
                                                const Interrupt& interrupt);

  // The keys that the steps before `step` use, by ascending hash.
  std::vector<Key> KeysBefore(size_t table, uint64_t step) const;
  // What the rows of those keys take on a device, in all tables.
  uint64_t BytesBefore(const PassShape& shape, uint64_t step) const;

  struct Entry {
    Key key;
    uint64_t step;  // The first that has it.
  };

  uint64_t end_step = kToTheEnd;
  bool fits = true;  // Its first step alone may not.
  std::vector<std::vector<Entry>> tables;
};

// Makes a WorkingSet on a background thread. The destructor cancels the work.
class AsyncWorkingSet {
 public:
  using Result = std::shared_ptr<const WorkingSet>;

  explicit AsyncWorkingSet(std::function<absl::StatusOr<WorkingSet>(const Interrupt&)> make);
  AsyncWorkingSet(BatchPlan samples, uint64_t first_step, PassShape shape);

  absl::StatusOr<Result> Wait(const Interrupt& interrupt) const { return result_.Wait(interrupt); }

 private:
  const Future<absl::StatusOr<Result>> result_;
  std::jthread thread_;
};

}  // namespace parashard
