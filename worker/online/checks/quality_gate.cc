#include "worker/online/checks/quality_gate.h"

#include "absl/strings/str_format.h"
#include "worker/online/checks/drift.h"

namespace parashard {

std::vector<Finding> CheckLimits(const OnlineSettings& online, const Evaluation& held_out) {
  const std::optional<double> auc = held_out.scores().meter.Auc();
  const std::optional<double> loss = held_out.scores().meter.MeanLoss();
  std::vector<Finding> found;
  if (online.min_auc && !auc) {
    found.push_back({"min_auc", "the held-out samples lack a label, so online.min_auc has no AUC"});
  } else if (online.min_auc && *auc < *online.min_auc) {
    found.push_back(
        {"min_auc", absl::StrFormat("the held-out AUC, %.4f, is under online.min_auc, %g", *auc,
                                    *online.min_auc)});
  }
  if (online.max_loss && !loss) {
    found.push_back({"max_loss", "no sample is held out, so online.max_loss has no loss"});
  } else if (online.max_loss && *loss > *online.max_loss) {
    found.push_back(
        {"max_loss", absl::StrFormat("the held-out loss, %.4g, is over online.max_loss, %g", *loss,
                                     *online.max_loss)});
  }
  return found;
}

std::vector<Finding> CheckNotWorse(Loss loss, const Evaluation& before, const Evaluation& after,
                                   double z) {
  constexpr double kFarHigherLoss = 1.2;
  // Fewer samples say too little of their own noise.
  constexpr uint64_t kFewestSamples = 50;
  std::vector<Finding> found;
  if (after.scores().meter.samples() < kFewestSamples) return found;
  const Estimate old_loss = before.MeanLoss(z / 2);
  const Estimate new_loss = after.MeanLoss(z);
  if (new_loss.low > old_loss.high * kFarHigherLoss) {
    found.push_back({"worse_model", absl::StrFormat("the held-out loss rose from %.4g to %.4g",
                                                    old_loss.value, new_loss.value)});
  }
  const Estimate old_ranking = before.Ranking(z / 2);
  const Estimate new_ranking = after.Ranking(z);
  if (RanksFarWorse(new_ranking, old_ranking)) {
    found.push_back(
        {"worse_model",
         absl::StrFormat("the held-out %s fell from %.3f to %.3f", NameOfRanking(loss),
                         ValueOfRanking(loss, old_ranking), ValueOfRanking(loss, new_ranking))});
  }
  return found;
}

}  // namespace parashard
