#pragma once

// Settles what a job has left open about its columns. A new model infers it from its first samples
// and stores it in its schema, and all later data is read as that schema says.

#include <optional>
#include <span>
#include <string>

#include "dataset/format/options.h"
#include "dataset/samples.h"
#include "dataset/schema.h"

namespace parashard {

// The schema that a new model should have, if that is not `read`, the one that `options` have given
// to its `first` samples:
// - The csv columns `slots_of_amounts` become dense, unless the options or `group` name them.
// - Slots that each number their ids from 0 get namespaces, unless the options give them one.
std::optional<Schema> InferColumns(const FormatOptions& options, const std::string& group,
                                   const Schema& read, const Samples& first,
                                   std::span<const size_t> slots_of_amounts);

// Tells the user how `inferred` differs from `read`, and how to have it otherwise.
std::string DescribeInference(const Schema& read, const Schema& inferred);

// Adds to `options` whatever InferColumns may have put in a model's `schema`.
void FollowSchema(const Schema& schema, FormatOptions& options);

}  // namespace parashard
