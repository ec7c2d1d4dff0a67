#pragma once

#include <span>

#include "common/status.h"
#include "dataset/format/options.h"
#include "dataset/input/records.h"

namespace parashard {

// Refuses a file of the slot format whose first words are ID:SLOT and not NAME:VALUE, as some of
// Paddle's tools write them. It would otherwise read as a slot for each id, or as empty samples.
// `slots` is empty if they are not known yet. Only before the reader's first Next.
absl::Status CheckSlotOrder(const RecordReader& reader, std::span<const SlotDeclaration> slots);

}  // namespace parashard
