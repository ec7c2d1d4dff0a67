#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "common/io/file_system.h"
#include "worker/report/record.h"

namespace parashard {

inline constexpr char kEventFileStem[] = "events.out.tfevents.parashard";

// Encodes records as TensorBoard's scalars, tagged "FIELD/EVENT". Their step is the number of
// samples trained on.
class EventEncoder {
 public:
  // The start of a file, and `records`.
  std::string EncodeAll(const Records& records);
  // What follows for one more record. It is empty if that has no metrics.
  std::string Encode(const MetricsRecord& record);

 private:
  uint64_t step_ = 0;
};

// Begins an event file in `folder`, and removes the job's earlier ones. It has a new name, as
// TensorBoard reads on from where it was in a file that it knows.
absl::StatusOr<std::unique_ptr<WritableFile>> ReplaceEventFile(FileSystem& files,
                                                               const std::string& folder,
                                                               const std::string& contents);

}  // namespace parashard
