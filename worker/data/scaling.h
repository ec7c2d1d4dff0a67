#pragma once

#include <span>

#include "coordinator/membership.h"
#include "dataset/schema/samples.h"
#include "model/card.h"
#include "worker/data/data_window.h"

// Fits a model's feature and label scalers to the data of all trainers. These calls are collective:
// each trainer passes its own samples, and all get the same result.
namespace parashard {

absl::StatusOr<LabelMoments> MergeLabelMoments(Membership& membership, const LabelMoments& own);
absl::StatusOr<LabelMoments> MeasureLabelsOf(Membership& membership,
                                             std::span<const Samples> blocks);

// Fits the scalers, the transforms and the initial weights of a card that has its spec and schema.
// `window` must not be scaled yet.
absl::Status FitCard(Membership& membership, const DataWindow& window, const LabelMoments& labels,
                     const TransformSettings& settings, ModelCard& card);
// Adds rules for ids that have none, and whose weights in `blocks` would nearly all be lost.
absl::Status ExtendWeightScaler(Membership& membership, std::span<const Samples> blocks,
                                WeightScaler& scaler);

// Widens the scaler's ranges to cover `blocks`, which it has scaled.
absl::Status WidenRanges(Membership& membership, std::span<const Samples> blocks,
                         DenseScaler& scaler);

}  // namespace parashard
