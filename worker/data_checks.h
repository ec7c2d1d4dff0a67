#pragma once

// Checks on data that was read without error, but may not mean what its owner thinks.

#include <optional>
#include <string>

#include "common/logger.h"
#include "communicator/cluster/membership.h"
#include "dataset/dataset.h"

namespace parashard {

// All labels but `positive` count as negative, so a misspelt one would too. This fails on a test
// label that the training data lacks, and logs the negative ones if there are several. All trainers
// call it together.
absl::Status CheckOtherLabels(const std::string& positive, const Dataset& train,
                              const Dataset& test, Membership& membership, const Logger& log);

// A remark if two slots with no namespace have an id in common among the first samples.
std::optional<std::string> NoteSharedIds(const Schema& schema, const Dataset& train);

}  // namespace parashard
