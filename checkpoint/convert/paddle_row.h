#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/status.h"
#include "table/rows/entry.h"
#include "table/spec.h"

namespace parashard {

enum class PaddleRule : uint8_t { kNaive, kAdagrad, kStdAdagrad, kAdam };
inline constexpr std::string_view kPaddleRuleNames[] = {"naive", "adagrad", "std_adagrad", "adam"};

// The settings that a text checkpoint of PaddlePaddle's does not record. The defaults are Paddle's.
struct PaddleFormat {
  // The table that takes its rows: embed_w, and then embedx.
  TableSpec Table(std::string name) const;

  uint32_t embedx_dim = 8;
  PaddleRule rule = PaddleRule::kAdagrad;
  double lr = 0.05;
  double initial_g2sum = 3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double initial_range = 1e-4;  // Of the rows that training will add.
  Day today = 0;                // What unseen_days counts back from.
};

// Turns lines of such a checkpoint into rows. Not thread-safe.
class PaddleRowParser {
 public:
  explicit PaddleRowParser(const PaddleFormat& format);

  // The row is valid until the next call.
  absl::StatusOr<const Entry*> Parse(std::string_view line);

 private:
  // The floats of state that Paddle keeps for this many weights.
  size_t StateSize(size_t weights) const;
  absl::Status CheckCount() const;
  // Takes `count` weights, and then their state, into the row from column `first` on.
  void TakeGroup(const float* values, size_t first, size_t count, float* row) const;
  absl::StatusOr<float> AdamSteps(float beta1_power, float beta2_power) const;

  const PaddleFormat format_;
  const size_t dim_;
  std::vector<float> numbers_;  // Those after the key.
  std::vector<float> entry_;
};

}  // namespace parashard
