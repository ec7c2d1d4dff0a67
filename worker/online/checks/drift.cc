#include "worker/online/checks/drift.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "common/text.h"
#include "dataset/format/columns.h"

namespace parashard {
namespace {

// A rate that swings by half over a day is within this factor of its median.
constexpr double kOrdinaryFactor = 2;
constexpr double kFarFromMedian = 2.5;
// The same swing has a factor of 3 from peak to trough. That is the measure for a history which may
// hold only the peak, and for a model, which follows its last partition.
constexpr double kFarFromPeak = 3.5;
constexpr double kFarInMagnitude = 5;

// Whether `now` is off by more than `factor`, and too far for noise on top of ordinary drift.
bool IsFarOff(const Estimate& now, const Estimate& usual, double factor) {
  return (now.value < usual.value / factor && now.high < usual.low / kOrdinaryFactor) ||
         (now.value > usual.value * factor && now.low > usual.high * kOrdinaryFactor);
}

// Whether a share of at least `least` has all but gone.
bool HasVanished(const Estimate& now, const Estimate& usual, double least) {
  return usual.low >= least && now.high < usual.low / 10;
}

bool HasFallen(const Estimate& now, const Estimate& usual) {
  return now.high < usual.low - 0.5 || HasVanished(now, usual, 0.25);
}

// A column with about one value to a partition, such as its date or hour, may take any other next.
bool IsSteppingColumn(size_t column, const PartitionHistory& history) {
  return history.Usual(column, PartitionStats::kVaried).value < 0.1;
}

std::string Percent(double share) { return absl::StrFormat("%.3g%%", 100 * share); }
std::string Number(double value) { return absl::StrFormat("%.4g", value); }
std::string Against(const std::string& now, const std::string& usual) {
  return absl::StrCat(now, " (usually ", usual, ")");
}

}  // namespace

std::string_view NameOfRanking(Loss loss) {
  return loss == Loss::kLogistic ? "AUC" : "correlation of scores and labels";
}

double ValueOfRanking(Loss loss, const Estimate& ranking) {
  return loss == Loss::kLogistic ? ranking.value : 2 * ranking.value - 1;
}

absl::StatusOr<DriftChecks> DriftChecks::For(const ModelCard& card,
                                             const std::vector<std::string>& ignored) {
  std::vector<std::string> names;
  names.reserve(card.schema.slots.size() + card.schema.dense.size());
  for (const Slot& slot : card.schema.slots) names.push_back(slot.name);
  names.insert(names.end(), card.schema.dense.begin(), card.schema.dense.end());
  DriftChecks checks;
  checks.loss_ = card.spec.loss;
  for (size_t i = 0; i < names.size(); ++i)
    checks.columns_.push_back({"the column " + Quoted(names[i]), i < card.schema.slots.size()});
  if (checks.loss_ == Loss::kSquared) checks.columns_.push_back({"the label"});
  for (const std::string& name : ignored) {
    const std::string column = CanonicalName(name);
    if (std::ranges::count(names, column) == 0) {
      return Invalid("online.drift_ignore must name columns of the model, and ", Quoted(name),
                     " is none.", DidYouMean(name, names));
    }
    for (size_t i = 0; i < names.size(); ++i) checks.columns_[i].is_ignored |= names[i] == column;
  }
  return checks;
}

std::vector<std::optional<size_t>> DriftChecks::FindColumnsIn(const DriftChecks& other) const {
  std::vector<std::optional<size_t>> indexes(columns_.size());
  for (size_t i = 0; i < columns_.size(); ++i) {
    const auto found = std::ranges::find_if(other.columns_, [&](const Column& column) {
      return column.name == columns_[i].name && column.is_slot == columns_[i].is_slot;
    });
    if (found != other.columns_.end()) indexes[i] = found - other.columns_.begin();
  }
  return indexes;
}

std::vector<Finding> DriftChecks::Run(const PartitionStats& now,
                                      const PartitionHistory& history) const {
  std::vector<Finding> found;
  CheckLabels(now, history, found);
  for (size_t column = 0; column < columns_.size(); ++column) {
    if (!columns_[column].is_ignored) CheckValues(column, now.columns[column], history, found);
  }
  size_t slots = 0;
  const std::vector<Finding> lost_ids = CheckIds(now, history, slots);
  // A history of one partition cannot tell broken ids from ids that last for one partition, such as
  // a session's. Some of those are to be expected, and they worsen the ranking too.
  const bool may_be_turnover =
      history.is_bootstrap() && !lost_ids.empty() && lost_ids.size() < slots;
  if (!may_be_turnover) found.insert(found.end(), lost_ids.begin(), lost_ids.end());
  CheckRanking(now, may_be_turnover ? PartitionHistory(1) : history, found);
  CheckCalibration(now, history, found);
  return found;
}

void DriftChecks::CheckLabels(const PartitionStats& now, const PartitionHistory& history,
                              std::vector<Finding>& found) const {
  const double factor = history.is_settled() ? kFarFromMedian : kFarFromPeak;
  const auto is_far_off = [&](PartitionStats::Overall statistic) {
    return IsFarOff(now.overall[statistic], history.Usual(statistic), factor);
  };
  const auto report = [&](const char* what, PartitionStats::Overall statistic,
                          std::string (*show)(double)) {
    found.push_back({"labels", absl::StrCat("its ", what, " is ",
                                            Against(show(now.overall[statistic].value),
                                                    show(history.Usual(statistic).value)))});
  };
  // A ratio means nothing for labels that lie around or below 0, so those go by their deviation.
  const Estimate span = now.overall[PartitionStats::kLabelSpan];
  const Estimate usual_span = history.Usual(PartitionStats::kLabelSpan);
  const bool has_moved = (span.low > usual_span.high || span.high < usual_span.low) &&
                         (usual_span.low < 0 || span.value < 0);
  if (is_far_off(PartitionStats::kLabelMean)) {
    report("mean label", PartitionStats::kLabelMean, Number);
  } else if (has_moved) {
    report("mean label", PartitionStats::kLabelSpan, Number);
  } else if (is_far_off(PartitionStats::kNonzeroLabels) ||
             is_far_off(PartitionStats::kZeroLabels)) {
    report(loss_ == Loss::kLogistic ? "label rate" : "share of labels other than 0",
           PartitionStats::kNonzeroLabels, Percent);
  }
}

void DriftChecks::CheckCalibration(const PartitionStats& now, const PartitionHistory& history,
                                   std::vector<Finding>& found) const {
  // A regression's scores may be off by many times a small mean, so its labels are a better guide.
  if (loss_ == Loss::kSquared && history.size() > 0) return;
  if (!IsFarOff(now.calibration, history.calibration(), kFarFromPeak)) return;
  found.push_back(
      {"calibration", std::isinf(now.calibration.value)
                          ? "it has none of the positive labels that the model expects"
                          : "the model's calibration on it is " + Number(now.calibration.value)});
}

void DriftChecks::CheckRanking(const PartitionStats& now, const PartitionHistory& history,
                               std::vector<Finding>& found) const {
  const Estimate ranking = now.overall[PartitionStats::kRanking];
  const Estimate usual = history.Usual(PartitionStats::kRanking);
  // With nothing to compare it with, a model should at least not be wrong more often than chance.
  if (!(usual.is_defined() ? RanksFarWorse(ranking, usual) : ranking.high < 0.45)) return;
  const auto show = [&](const Estimate& statistic) {
    return absl::StrFormat("%.3f", ValueOfRanking(loss_, statistic));
  };
  found.push_back({"auc", absl::StrCat("the model's ", NameOfRanking(loss_), " on it is ",
                                       usual.is_defined() ? Against(show(ranking), show(usual))
                                                          : show(ranking))});
}

void DriftChecks::CheckValues(size_t column, const PartitionStats::Column& now,
                              const PartitionHistory& history, std::vector<Finding>& found) const {
  const std::string& name = columns_[column].name;
  const auto rest = [&](PartitionStats::OfColumn statistic) {
    return Against(Percent(1 - now[statistic].value),
                   Percent(1 - history.Usual(column, statistic).value));
  };
  if (HasFallen(now[PartitionStats::kFilled], history.Usual(column, PartitionStats::kFilled))) {
    return found.push_back({"empty_column", absl::StrCat("the share of empty cells in ", name,
                                                         " is ", rest(PartitionStats::kFilled))});
  }
  if (HasVanished(now[PartitionStats::kVaried], history.Usual(column, PartitionStats::kVaried),
                  0.4)) {
    return found.push_back(
        {"constant_column",
         absl::StrCat("the share of one value in ", name, " is ", rest(PartitionStats::kVaried))});
  }
  if (IsSteppingColumn(column, history)) return;
  for (const auto& [statistic, what] :
       {std::pair{PartitionStats::kMedian, "median"}, {PartitionStats::kTail, "99th percentile"}}) {
    const Estimate usual = history.Range(column, statistic);
    if (now[statistic].low > usual.high * kFarInMagnitude ||
        now[statistic].high < usual.low / kFarInMagnitude) {
      const auto about = [](double value) { return absl::StrFormat("%.2g", value); };
      return found.push_back(
          {"dense_range", absl::StrCat("the ", what, " magnitude of ", name, " is about ",
                                       Against(about(now[statistic].value), about(usual.value)))});
    }
  }
}

std::vector<Finding> DriftChecks::CheckIds(const PartitionStats& now,
                                           const PartitionHistory& history, size_t& slots) const {
  std::vector<Finding> found;
  for (size_t column = 0; column < columns_.size(); ++column) {
    const Estimate known = now.columns[column][PartitionStats::kKnown];
    const Estimate usual = history.Usual(column, PartitionStats::kKnown);
    if (columns_[column].is_ignored || IsSteppingColumn(column, history) || !(usual.low >= 0.25))
      continue;
    ++slots;
    if (!HasFallen(known, usual)) continue;
    found.push_back(
        {"known_ids", absl::StrCat("the share of known ids in ", columns_[column].name, " is ",
                                   Against(Percent(known.value), Percent(usual.value)))});
  }
  return found;
}

}  // namespace parashard
