#pragma once

#include <optional>
#include <thread>

#include "common/concurrency/work_queue.h"
#include "dataset/batch/batch.h"
#include "dataset/batch/batch_plan.h"

namespace parashard {

// Gathers batches a little ahead, on a thread of its own.
class BatchFeed {
 public:
  // `schema` must outlive this.
  BatchFeed(const Schema& schema, const BatchPlan& samples, Batch::Ids ids);
  ~BatchFeed() { gathered_.Close(); }

  // Nothing once the samples have ended.
  std::optional<Batch> Next() { return gathered_.Pop(); }

 private:
  WorkQueue<Batch> gathered_{2};
  std::jthread gatherer_;
};

}  // namespace parashard
