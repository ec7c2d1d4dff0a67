#pragma once

// Checks on data that was read without error, but may not mean what its owner thinks.

#include <optional>
#include <set>
#include <span>
#include <string>

#include "dataset/dataset.h"
#include "worker/context/trainer_context.h"

namespace parashard {

// The label texts other than data.positive. They all count as negative, so a misspelt label would
// too.
using OtherLabels = std::set<std::string>;

// Fails if `data`, such as "the test data", has a label that training has never seen.
absl::Status CheckOtherLabels(const JobConfig& job, const OtherLabels& trained,
                              std::string_view data, const OtherLabels& found);
std::string DescribeOtherLabels(const JobConfig& job, const OtherLabels& trained);
// Collective. Adds the labels of all trainers' `blocks` to `known` if they are training data or
// none is known yet. Otherwise checks them against it.
absl::Status AgreeOnOtherLabels(TrainerContext& context, std::span<const Samples> blocks,
                                const std::string& name, bool is_training, OtherLabels& known);

// Fails if no training sample has a label of data.positive.
absl::Status CheckHasPositives(const JobConfig& job, uint64_t positives);
// Fails if all samples of a job by epochs have one label, from which a model can learn nothing.
absl::Status CheckHasBothLabels(const JobConfig& job, uint64_t positives, uint64_t samples);
absl::Status CheckBadRowCount(const JobConfig& job, uint64_t count);
// The error for empty data. `key` is the job key that lists the files.
absl::Status NoSamples(const JobConfig& job, std::string_view key);

// The slot of data.group, if the job has one.
absl::StatusOr<std::optional<size_t>> FindGroupSlot(const JobConfig& job, const Schema& schema);

// A remark if two slots with no namespace have an id in common among the first samples.
std::optional<std::string> NoteSharedIds(const Schema& schema, const Samples& block);

}  // namespace parashard
