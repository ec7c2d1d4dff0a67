#pragma once

// Reading files for a model that has been trained.

#include "absl/functional/function_ref.h"
#include "dataset/file_reader.h"
#include "model/card.h"

namespace parashard {

// Passes the samples of a file to `emit`, in order, a chunk at a time. They are read as the model's
// training data was, but for `read`'s kind of label.
absl::Status ReadForModel(const ModelCard& card, const DataFile& file, const ReadOptions& read,
                          uint64_t max_bad_rows, const Cancellation& cancellation,
                          absl::FunctionRef<absl::Status(ParsedChunk&)> emit);

// Returns `read` for files whose labels are not used, and may be absent.
ReadOptions WithoutLabels(const ModelCard& card, const ReadOptions& read);

}  // namespace parashard
