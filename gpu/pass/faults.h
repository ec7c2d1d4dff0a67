#pragma once

// Turns kernels::Faults into errors. The kernels that report them must have finished. Each function
// clears the faults that it reads.

#include <span>

#include "gpu/pass/pass_rows.h"

namespace parashard {

// For an id that is not among the keys, a NotFound error.
absl::Status TakeUnknownIds(const PassRows& rows);
// The same, or else an InvalidArgument error for wrong offsets.
absl::Status TakeLookupFaults(const PassRows& rows);

// Whether a sum of gradients could be out of range.
bool TakeMayOverflow(const PassRows& rows);

// Fails as a server would for a push of `sums`, which kernels::SumRuns has given for each table.
absl::Status TakeSumFaults(const Device& device, const PassRows& rows,
                           std::span<const DeviceArray<kernels::Quad>> sums);

}  // namespace parashard
