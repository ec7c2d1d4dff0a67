#pragma once

// A revision changes the columns of a trained model, and keeps what it has learnt of the others.

#include <string>

#include "model/card.h"

namespace parashard {

// Returns the card for the columns of `fitted`, a new card for the same data. The columns that
// `old` has keep its scaling, and its buckets unless `settings` ask for others.
absl::StatusOr<ModelCard> Revise(const ModelCard& old, const ModelCard& fitted,
                                 const TransformSettings& settings);

// As in `adds "site" and drops "age"`.
std::string DescribeRevision(const ModelCard& old, const ModelCard& revised);

}  // namespace parashard
