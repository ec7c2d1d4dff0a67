#include "worker/train/batch_feed.h"

namespace parashard {

BatchFeed::BatchFeed(const Schema& schema, const BatchPlan& samples, Batch::Ids ids)
    : gatherer_([this, &schema, samples, ids] {
        for (uint64_t step = 0; step < samples.steps(); ++step) {
          if (!gathered_.Push(Batch::Gather(schema, samples.blocks, samples.OfStep(step), ids)))
            return;
        }
        gathered_.Close();
      }) {}

}  // namespace parashard
