#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <limits>
#include <string>
#include <vector>

namespace parashard {

// A statistic and its confidence interval. An undefined one is NaN throughout, so that every
// comparison with it is false. It has the precision in which it is stored, so that a resumed job
// makes the same decisions.
struct Estimate {
  static constexpr float kUndefined = std::numeric_limits<float>::quiet_NaN();

  static Estimate Between(double low, double value, double high) {
    return {static_cast<float>(value), static_cast<float>(low), static_cast<float>(high)};
  }
  static Estimate Around(double value, double margin) {
    return Between(value - margin, value, value + margin);
  }
  // Wilson's score interval, `z` standard errors to each side, for `hits` among `count`.
  static Estimate OfShare(double hits, double count, double z);
  // The same for the mean of a Poisson count.
  static Estimate OfCount(double count, double z);

  bool is_defined() const { return !std::isnan(value); }
  // `factor` must not be negative.
  Estimate Times(double factor) const {
    return Between(low * factor, value * factor, high * factor);
  }

  float value = kUndefined;
  float low = kUndefined;
  float high = kUndefined;
};

// The half-width of intervals, in standard errors: for a statistic under test, and for the
// reference that it is compared with. A reference is mostly a median over many partitions, which
// has little noise of its own.
inline constexpr double kJudgedZ = 3;
inline constexpr double kReferenceZ = 1.5;

// The statistics that the drift checks compare. Checkpoints store them in the order of these
// enumerators.
struct PartitionStats {
  enum Overall {
    kNonzeroLabels,  // Their share: with the logistic loss, the label rate.
    kZeroLabels,     // Likewise. Only with the logistic loss.
    kLabelMean,      // Only with the squared loss, and no negative label.
    kLabelSpan,      // Only with the squared loss: the mean, give or take 1.5 deviations.
    kRanking,        // The AUC. With the squared loss, (1 + the correlation with the scores) / 2.
    kOverallCount
  };
  enum OfColumn {
    kFilled,  // The share of samples that have a value.
    kVaried,  // The share of values that are not the most common one.
    kKnown,   // Of a slot: the share of its ids that have a row.
    kMedian,  // Of a dense column: the median magnitude of its nonzero values,
    kTail,    // and their 99th percentile.
    kColumnCount
  };
  using Column = std::array<Estimate, kColumnCount>;

  std::array<Estimate, kOverallCount> overall;
  // The slots, the dense columns and, with the squared loss, the label.
  std::vector<Column> columns;
  // The mean score over the mean label. A history keeps only the newest version's.
  Estimate calibration;
};

// A failed check: one reason to refuse a partition or a version.
struct Finding {
  std::string check;  // Its label in the Prometheus metrics.
  std::string text;   // Completes "refused, as ...".
};

// Joins the texts of the first few findings.
std::string DescribeFindings(const std::vector<Finding>& findings);

// Whether `now` has lost over half of the lead that `usual` has on chance, and at least 0.03.
bool RanksFarWorse(const Estimate& now, const Estimate& usual);

}  // namespace parashard
