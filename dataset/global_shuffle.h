#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "communicator/collective/group.h"
#include "dataset/schema/samples.h"

namespace parashard {

// Deals all members' samples out among them at random, in shares that differ by no more than one
// sample from each member. All must call it, each with a `seed` of its own and with samples like
// those of `empty`. They travel in rounds of about `round_bytes`. A failure leaves `blocks` empty.
absl::Status ShuffleAmong(Group& group, std::vector<Samples>& blocks, const Samples& empty,
                          uint64_t seed, const Interrupt& interrupt, size_t round_bytes = 32 << 20);

}  // namespace parashard
