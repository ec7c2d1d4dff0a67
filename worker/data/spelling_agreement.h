#pragma once

// Settles how the ids and numbers in a job's data are written: see dataset/format/spelling.h. These
// calls are collective, and all trainers get the same result.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/card.h"
#include "worker/context/trainer_context.h"

namespace parashard {

// Call before `files` are read. Copies the model's spelling, if there is a model, to `read`. If the
// decimal mark is still unknown, trainer 0 looks for it in the files. `name` is for messages.
absl::Status AgreeOnSpelling(TrainerContext& context, const std::optional<ModelCard>& card,
                             const std::vector<DataFile>& files, const std::string& name,
                             ReadOptions& read);

// Call after each trainer has read some `blocks` with `read`. Fails if a number was parsed with a
// decimal mark that other numbers contradict. Otherwise `read` keeps the mark for the rest of its
// files, and so does `card`, unless the files are test data. A card that is created later must take
// the mark from `read`.
absl::Status SettleDecimal(TrainerContext& context, std::span<const Samples> blocks,
                           const std::string& name, ReadOptions& read,
                           std::optional<ModelCard>& card);

}  // namespace parashard
