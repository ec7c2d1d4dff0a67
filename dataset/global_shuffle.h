#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "communicator/collective/group.h"
#include "dataset/schema/samples.h"

namespace parashard {

// A global shuffle: redistributes all ranks' samples at random, by all-to-all exchanges of about
// `round_bytes`. The numbers that one rank sends to the others differ by at most one.
//
// All ranks must call it, each with its own `seed`, and with samples that have the columns of
// `empty`. A failure leaves `blocks` empty.
absl::Status GlobalShuffle(Group& group, std::vector<Samples>& blocks, const Samples& empty,
                           uint64_t seed, const Interrupt& interrupt,
                           size_t round_bytes = 32 << 20);

}  // namespace parashard
