#pragma once

#include <cstddef>
#include <span>

#include "absl/functional/function_ref.h"
#include "common/concurrency/cancellation.h"
#include "dataset/batch/batch.h"
#include "model/card.h"
#include "model/model.h"
#include "table/parameters.h"
#include "worker/report/time_sheet.h"
#include "worker/train/batch_feed.h"

namespace parashard {

enum class Purpose { kTrain, kScore };

inline constexpr size_t kScoringBatchSize = 1024;

// Called for each batch in order, with the outputs from before its update.
using BatchObserver = absl::FunctionRef<void(const Batch& batch, std::span<const float> outputs)>;

// Takes the model once over `samples`, and finishes `parameters`. While one batch is computed, the
// next one's rows are on their way and later ones are being gathered. Scoring clips the dense
// values to the ranges in `card`.
absl::Status RunBatches(Model& model, Parameters& parameters, const ModelCard& card,
                        const BatchPlan& samples, Purpose purpose, const Cancellation& cancellation,
                        TimeSheet& times, BatchObserver observe);

// Explains an OutOfRange error, which is that of values that are too large or not finite. Passes
// others on.
absl::Status BlameDivergence(const absl::Status& status);
absl::Status CheckOutputs(std::span<const float> outputs);

}  // namespace parashard
