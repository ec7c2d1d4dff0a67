#pragma once

#include <optional>
#include <thread>

#include "common/work_queue.h"
#include "dataset/batch.h"

namespace parashard {

// Samples in the order in which to use them.
struct PassData {
  const Schema& schema;
  std::span<const Samples> blocks;
  std::span<const SampleRef> order;
  size_t batch_size;
};

// Gathers batches a little ahead, on a thread of its own.
class BatchFeed {
 public:
  BatchFeed(const PassData& data, Batch::Ids ids);
  ~BatchFeed() { gathered_.Close(); }

  // Nothing once the samples have ended.
  std::optional<Batch> Next() { return gathered_.Pop(); }

 private:
  WorkQueue<Batch> gathered_{2};
  std::jthread gatherer_;
};

}  // namespace parashard
