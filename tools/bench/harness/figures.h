#pragma once

#include <string>
#include <vector>

#include "common/status.h"

namespace parashard {

// The Python that has a peer: TORCH, FBGEMM, PADDLE or VOWPALWABBIT.
absl::StatusOr<std::string> PeersPython(std::string_view peer = "TORCH");

// Runs a command, and returns the `count` numbers that it prints after the word "figures:".
absl::StatusOr<std::vector<double>> RunForFigures(const std::vector<std::string>& arguments,
                                                  size_t count);

}  // namespace parashard
