#include "checkpoint/convert/paddle_row.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/text.h"

namespace parashard {
namespace {

// The numbers that follow a line's key.
enum Field { kSlot, kUnseenDays, kDeltaScore, kShow, kClick, kEmbed };

}  // namespace

TableSpec PaddleFormat::Table(std::string name) const {
  constexpr OptimizerKind kKinds[] = {OptimizerKind::kSgd, OptimizerKind::kPaddleAdagrad,
                                      OptimizerKind::kPaddleStdAdagrad, OptimizerKind::kAdam};
  Optimizer optimizer = Optimizer::Default(kKinds[static_cast<size_t>(rule)]);
  optimizer.lr = lr;
  if (optimizer.is_paddles()) optimizer.initial_accumulator_value = initial_g2sum;
  if (rule == PaddleRule::kAdam) {
    optimizer.beta1 = beta1;
    optimizer.beta2 = beta2;
  }
  return {std::move(name), 1 + embedx_dim, optimizer,
          Initializer::Uniform(-initial_range, initial_range, 0)};
}

PaddleRowParser::PaddleRowParser(const PaddleFormat& format)
    : format_(format),
      dim_(1 + format.embedx_dim),
      entry_(sizeof(Entry) / sizeof(float) + format.Table("").row_size()) {}

size_t PaddleRowParser::StateSize(size_t weights) const {
  const size_t sizes[] = {0, 1, weights, 2 * weights + 2};
  return sizes[static_cast<size_t>(format_.rule)];
}

absl::Status PaddleRowParser::CheckCount() const {
  const size_t shorter = kEmbed + 1 + StateSize(1);
  const size_t longer = shorter + format_.embedx_dim + StateSize(format_.embedx_dim);
  if (numbers_.size() == shorter || numbers_.size() == longer) return absl::OkStatus();
  return Invalid("the line has ", Counted(numbers_.size() + 1, "field"), ", but with the rule ",
                 kPaddleRuleNames[static_cast<size_t>(format_.rule)], " and an embedx of ",
                 format_.embedx_dim, " it must have ", shorter + 1, " or ", longer + 1,
                 ". Check --rule and --dim, or whether the file was cut short.");
}

absl::StatusOr<const Entry*> PaddleRowParser::Parse(std::string_view line) {
  std::optional<Key> key;
  numbers_.clear();
  for (const std::string_view field :
       absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty())) {
    if (!key) {
      if (!absl::SimpleAtoi(field, &key.emplace())) return Invalid(Quoted(field), " is not a key");
    } else if (!absl::SimpleAtof(field, &numbers_.emplace_back()) ||
               !std::isfinite(numbers_.back())) {
      return Invalid("field ", numbers_.size() + 1, ", ", Quoted(field),
                     ", is not a finite number");
    }
  }
  PS_RETURN_IF_ERROR(CheckCount());

  if (std::min(numbers_[kShow], numbers_[kClick]) < 0) return Invalid("show or click is negative");

  std::ranges::fill(entry_, 0.0F);
  auto& entry = *reinterpret_cast<Entry*>(entry_.data());
  entry = Entry::Of(*key, EntryKind::kRow);
  entry.counts = {numbers_[kShow], numbers_[kClick]};
  entry.day = std::max(1.0F, format_.today - std::max(numbers_[kUnseenDays], 0.0F));
  float* row = entry.values();
  const size_t embedx = kEmbed + 1 + StateSize(1);
  TakeGroup(&numbers_[kEmbed], 0, 1, row);
  if (numbers_.size() > embedx && dim_ > 1) TakeGroup(&numbers_[embedx], 1, dim_ - 1, row);

  const size_t row_size = entry_.size() - sizeof(Entry) / sizeof(float);
  const size_t first_sum = format_.rule == PaddleRule::kAdam ? 2 * dim_ : dim_;
  if (std::any_of(row + first_sum, row + row_size, [](float sum) { return sum < 0; })) {
    return Invalid("a sum of squared gradients is negative. Check --rule and --dim.");
  }
  if (format_.rule == PaddleRule::kAdam) {
    PS_ASSIGN_OR_RETURN(row[3 * dim_], AdamSteps(numbers_[embedx - 2], numbers_[embedx - 1]));
  }
  return &entry;
}

void PaddleRowParser::TakeGroup(const float* values, size_t first, size_t count, float* row) const {
  std::copy_n(values, count, row + first);
  const float* state = values + count;
  if (format_.rule == PaddleRule::kAdagrad) {
    row[dim_ + first] = state[0];
  } else if (format_.rule != PaddleRule::kNaive) {
    std::copy_n(state, count, row + dim_ + first);
  }
  if (format_.rule == PaddleRule::kAdam) std::copy_n(state + count, count, row + 2 * dim_ + first);
}

// Paddle keeps each beta to the power of the steps taken plus one.
absl::StatusOr<float> PaddleRowParser::AdamSteps(float beta1_power, float beta2_power) const {
  if (std::min(beta1_power, beta2_power) < 0 || std::max(beta1_power, beta2_power) >= 1) {
    return Invalid("the powers of Adam's betas are not from 0 to below 1. Check --rule.");
  }
  // The first changes faster, so six digits of it say more, for as long as it lasts.
  const bool by_first = beta1_power > 1e-30F && format_.beta1 > 0;
  const double power = by_first ? beta1_power : beta2_power;
  constexpr double kMaxSteps = 1 << 24;
  if (power < std::numeric_limits<float>::min()) return kMaxSteps;
  const double exponent = std::log(power) / std::log(by_first ? format_.beta1 : format_.beta2);
  return std::clamp(std::round(exponent) - 1, 0.0, kMaxSteps);
}

}  // namespace parashard
