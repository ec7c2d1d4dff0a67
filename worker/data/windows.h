#pragma once

// Streaming, for data that turns out not to fit in memory.

#include <cstdint>

#include "coordinator/membership.h"
#include "model/label_scaler.h"

namespace parashard {

// Collective. Returns the memory that each trainer may use for one set of files, which is the least
// that any trainer can spare. It follows changes to a container's memory limit.
absl::StatusOr<uint64_t> AgreeOnDataBudget(Membership& membership);

// A trainer of an elastic job that holds several shares may use this many budgets for them.
inline constexpr uint32_t kBudgetsForShares = 3;

// The window size that keeps a trainer within `budget`.
uint64_t WindowBytesFor(uint64_t budget);

// Whether the labels of two windows differ by more than chance or drift explains. A model forgets
// one window while it learns the next, so each must be a fair sample.
bool AreFarApart(Loss loss, const LabelMoments& one, const LabelMoments& other);

}  // namespace parashard
