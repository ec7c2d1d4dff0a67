#pragma once

#include <span>

#include "coordinator/membership.h"
#include "dataset/schema/samples.h"
#include "model/card.h"

// Fits a model's feature and label scalers to the data of all trainers. These calls are collective:
// each trainer passes its own samples, and all get the same result.
namespace parashard {

absl::StatusOr<LabelMoments> MergeLabelMoments(Membership& membership, const LabelMoments& own);
absl::StatusOr<LabelMoments> MeasureLabelsOf(Membership& membership,
                                             std::span<const Samples> blocks);

// `blocks` must not be scaled yet.
absl::StatusOr<DenseScaler> FitDenseScaler(Membership& membership, std::span<const Samples> blocks,
                                           size_t columns);
absl::StatusOr<WeightScaler> FitWeightScaler(Membership& membership,
                                             std::span<const Samples> blocks);
// Adds rules for ids that have none, and whose weights in `blocks` would nearly all be lost.
absl::Status ExtendWeightScaler(Membership& membership, std::span<const Samples> blocks,
                                WeightScaler& scaler);

// `blocks` must not be scaled yet.
absl::StatusOr<LabelScaler> FitLabelScaler(Membership& membership, std::span<const Samples> blocks,
                                           Loss loss, const WeightScaler& id_scaler,
                                           const LabelMoments& labels);

// Widens the scaler's ranges to cover `blocks`, which it has scaled.
absl::Status WidenRanges(Membership& membership, std::span<const Samples> blocks,
                         DenseScaler& scaler);

}  // namespace parashard
