#pragma once

// Settles which columns a job's data has, and of which kinds. These calls are collective, and all
// trainers get the same result. `name` is for messages, as in "the test data".

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "dataset/dataset.h"
#include "worker/context/trainer_context.h"

namespace parashard {

// Scans the files of a format that does not declare its slots, and declares them in `read`.
absl::Status AgreeOnSlots(TrainerContext& context, const std::vector<FileShare>& own_files,
                          const std::string& name, ReadOptions& read);

// Fails if two trainers have read different columns. A trainer with no data learns the schema here,
// and the result is empty if none has any. `files_of` gives the files of a rank.
absl::StatusOr<std::optional<Schema>> AgreeOnSchema(
    Membership& membership, const Dataset& own, const std::string& name,
    const std::function<std::vector<FileShare>(uint32_t)>& files_of);

// The schema that the first samples call for, if that is not `schema`. See column_inference.h.
absl::StatusOr<std::optional<Schema>> AgreeOnInference(Membership& membership, const Dataset& own,
                                                       const std::string& name,
                                                       const ReadOptions& read,
                                                       const Schema& schema);

}  // namespace parashard
