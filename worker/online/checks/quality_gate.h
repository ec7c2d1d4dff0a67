#pragma once

#include <vector>

#include "worker/config/online_settings.h"
#include "worker/evaluate/evaluation.h"

// The quality gate: checks on held-out samples that a model must pass before it is published.
namespace parashard {

// Checks online.min_auc and online.max_loss.
std::vector<Finding> CheckLimits(const OnlineSettings& online, const Evaluation& held_out);

// Checks that the model `after` a change is not far worse than the model `before` it. That one was
// evaluated on the same samples, or on the partition that they were drawn from. `z` standard errors
// are allowed for noise.
std::vector<Finding> CheckNotWorse(Loss loss, const Evaluation& before, const Evaluation& after,
                                   double z);

}  // namespace parashard
