#pragma once

// Streaming, for data that turns out not to fit in memory.

#include <cstdint>

#include "coordinator/membership.h"
#include "model/label_scaler.h"

namespace parashard {

// The memory that each trainer may take for one set of files: the least that any can spare. All
// trainers call this together.
absl::StatusOr<uint64_t> AgreeOnDataRoom(Membership& membership);

// The window that keeps a trainer within `room`.
uint64_t WindowIn(uint64_t room);

// Whether the labels of two windows differ by more than chance or drift explains. A model forgets
// one window while it learns the next, so each must be a fair sample.
bool AreFarApart(Loss loss, const LabelMoments& one, const LabelMoments& other);

}  // namespace parashard
