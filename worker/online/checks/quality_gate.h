#pragma once

#include <vector>

#include "worker/config/online_settings.h"
#include "worker/evaluate/evaluation.h"

// Judges a model that is about to be published, by its scores on samples that it has not learnt.
namespace parashard {

// Where it misses online.min_auc or online.max_loss.
std::vector<Finding> CheckLimits(const OnlineSettings& online, const Evaluation& held_out);

// Where it is far worse than the model `before` it was on the same samples, or on the partition
// that they were drawn from. It allows `z` standard errors for noise.
std::vector<Finding> CheckNotWorse(Loss loss, const Evaluation& before, const Evaluation& after,
                                   double z);

}  // namespace parashard
