#pragma once

// Infers the column settings that a job leaves open. A new model infers them from its first samples
// and stores them in its schema, and all later data is read as that schema says.
//
// An "amount" is a continuous value, such as a price, as opposed to a categorical id.

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "dataset/format/options.h"
#include "dataset/schema/samples.h"
#include "dataset/schema/schema.h"

namespace parashard {

// With more samples, even hashed ids would include enough small ones to seem numbered from 0.
inline constexpr uint64_t kSamplesToInferFrom = 100'000;

// What some samples show of one slot.
struct SlotEvidence {
  uint64_t small_ids = 0;  // A bit for each id under 64 that it has had.
  bool is_list = false;
  bool has_amounts = false;
};

// Adds the ids of the first `count` of `samples`, or of all if there are fewer.
void ObserveIds(const Samples& samples, uint64_t count, std::span<SlotEvidence> slots);

// The schema that a new model should have, if that is not `read`, the one that `options` give.
// `evidence` has an entry for each slot, and may repeat that for further samples.
// - A csv column of amounts becomes a dense column too, unless the options name it.
// - Slots that each number their ids from 0 get namespaces, unless the options give them one.
std::optional<Schema> InferColumns(const FormatOptions& options, const Schema& read,
                                   std::span<const SlotEvidence> evidence);

// Tells the user how `inferred` differs from `read`, and how to have it otherwise.
std::string DescribeInference(const Schema& read, const Schema& inferred);

// Adds to `options` whatever InferColumns may have put in a model's `schema`.
void FollowSchema(const Schema& schema, FormatOptions& options);

}  // namespace parashard
