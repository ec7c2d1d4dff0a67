#include "dataset/survey/slot_survey.h"

#include <mutex>

#include "common/concurrency/thread_pool.h"
#include "dataset/format/slots/slot_order.h"

namespace parashard {
namespace {

absl::StatusOr<SlotCounts> SurveyFile(const std::string& path, const ReadOptions& options,
                                      const Cancellation& cancellation) {
  PS_ASSIGN_OR_RETURN(RecordReader records, At(path, OpenRecords(path, options, cancellation)));
  if (options.format.format == Format::kSlot)
    PS_RETURN_IF_ERROR(At(path, CheckSlotOrder(records, {})));
  SlotCounts counts;
  while (true) {
    PS_ASSIGN_OR_RETURN(const Chunk chunk, At(path, records.Next()));
    if (chunk.records.empty()) return counts;
    for (const Record& record : chunk.records) {
      if (const absl::Status added = counts.Add(record.text); !added.ok()) {
        return At(absl::StrCat(path, ":", record.line), added);
      }
    }
  }
}

}  // namespace

absl::StatusOr<SlotCounts> SurveySlots(const std::vector<FileShare>& shares,
                                       const ReadOptions& options, int threads,
                                       const Cancellation& cancellation) {
  Cancellation stop;
  const Cancellation::Subscription forward(cancellation,
                                           [&](const absl::Status& why) { stop.Cancel(why); });
  std::mutex mutex;
  SlotCounts all;
  ThreadPool(threads).ParallelFor(shares.size(), [&](size_t index) {
    if (shares[index].offset != 0 || !stop.status().ok()) return;
    const absl::StatusOr<SlotCounts> counts = SurveyFile(shares[index].file.path, options, stop);
    const std::lock_guard lock(mutex);
    if (stop.Check(counts.status())) all.Merge(*counts);
  });
  PS_RETURN_IF_ERROR(stop.status());
  return all;
}

}  // namespace parashard
