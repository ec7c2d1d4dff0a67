#include "worker/batch_feed.h"

#include <algorithm>

namespace parashard {

BatchFeed::BatchFeed(const PassData& data, Batch::Ids ids)
    : gatherer_([this, data, ids] {
        for (size_t first = 0; first < data.order.size(); first += data.batch_size) {
          const auto samples =
              data.order.subspan(first, std::min(data.batch_size, data.order.size() - first));
          if (!gathered_.Push(Batch::Gather(data.schema, data.blocks, samples, ids))) return;
        }
        gathered_.Close();
      }) {}

}  // namespace parashard
