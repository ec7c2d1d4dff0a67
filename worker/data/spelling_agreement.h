#pragma once

// Settles how a job's data is spelt. All trainers call these functions together, and all get the
// same result.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/card.h"
#include "worker/context/trainer_context.h"

namespace parashard {

// Before `files` are read: gives `read` the spelling of the model, if there is one. If its decimal
// mark is still open, trainer 0 looks for it in the files. `name` is that of the data.
absl::Status AgreeOnSpelling(TrainerContext& team, const std::optional<ModelCard>& card,
                             const std::vector<DataFile>& files, const std::string& name,
                             ReadOptions& read);

// After each trainer has read some `blocks` with `read`: fails if a number was read with a mark
// that the others contradict. Otherwise `read` keeps the mark for the rest of its files, and so
// does `card` unless they are test data. A card that is yet to be made must take that of `read`.
absl::Status SettleDecimal(TrainerContext& team, std::span<const Samples> blocks,
                           const std::string& name, ReadOptions& read,
                           std::optional<ModelCard>& card);

}  // namespace parashard
