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
// sharded over their devices, so each device holds about as many rows as the largest plan has keys,
// or fewer.
struct KeyPlan {
  static constexpr uint64_t kToTheEnd = UINT64_MAX;

  // The plan has at least one step.
  static absl::StatusOr<KeyPlan> Make(const BatchPlan& samples, uint64_t first_step,
                                      const PassShape& shape, const Interrupt& interrupt);

  // Holds for the same samples in any order. Fails unless all their keys fit.
  static absl::StatusOr<KeyPlan> ForAnyOrder(const BatchPlan& samples, const PassShape& shape,
                                             const Interrupt& interrupt);

  // The keys that the steps before `step` use, by ascending hash.
  std::vector<Key> KeysBefore(size_t table, uint64_t step) const;
  // What the rows of those keys take on a device, in all tables.
  uint64_t BytesBefore(const PassShape& shape, uint64_t step) const;

  struct Planned {
    Key key;
    uint64_t step;  // The first that has it.
  };

  uint64_t end_step = kToTheEnd;
  bool fits = true;  // Its first step alone may not.
  std::vector<std::vector<Planned>> tables;
};

// Makes a KeyPlan on a background thread. The destructor cancels the work.
class AsyncKeyPlan {
 public:
  using Plan = std::shared_ptr<const KeyPlan>;

  explicit AsyncKeyPlan(std::function<absl::StatusOr<KeyPlan>(const Interrupt&)> make);
  AsyncKeyPlan(BatchPlan samples, uint64_t first_step, PassShape shape);

  absl::StatusOr<Plan> Wait(const Interrupt& interrupt) const { return plan_.Wait(interrupt); }

 private:
  const Future<absl::StatusOr<Plan>> plan_;
  std::jthread planner_;
};

}  // namespace parashard
