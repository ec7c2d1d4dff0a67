#pragma once

// An optimizer's step on whole rows, as Table::Push takes it: first what is a row's as a whole, and
// then its columns.

#include <cmath>

#include "gpu/kernels/sums.h"
#include "table/admission.h"
#include "table/rule_constants.h"

namespace parashard::kernels {

template <typename V>
PS_ANYWHERE V Splat(float value) {
  return value;
}
PS_ANYWHERE inline float Sqrt(float x) { return sqrtf(x); }
PS_ANYWHERE inline float Abs(float x) { return fabsf(x); }
PS_ANYWHERE inline float Max(float a, float b) { return a > b ? a : b; }
PS_ANYWHERE inline float CopySign(float size, float sign) { return copysignf(size, sign); }
PS_ANYWHERE inline float IfThenElse(bool condition, float a, float b) { return condition ? a : b; }

#include "table/optimizer_rules.inc"

// What the columns of one row share in a step.
struct RowStep {
  bool is_admitted;
  float first_rate;  // For the rules that are SGD at a rate of their own: that of column 0,
  float rate;        // and that of the others.
  AdamStep adam;
};

// One sum for each of some distinct rows.
struct Update {
  PS_ANYWHERE float* Row(uint32_t item) const { return rows + indexes[item] * stride; }
  PS_ANYWHERE const float* Sum(uint32_t item) const { return sums + size_t{item} * SumSize(dim); }
  PS_ANYWHERE float Gradient(float weight, float sum) const {
    return WithWeightDecay(rule, weight, sum * scale);
  }

  float* rows;
  size_t stride;
  uint32_t dim;
  RuleConstants rule;
  const uint32_t* indexes;
  const float* sums;
  float scale;  // Multiplies the gradients.
  RowStep* steps;
};

// Items: sums.
struct BeginRowSteps {
  PS_ANYWHERE void operator()(uint32_t item, uint32_t) const {
    const uint32_t dim = update.dim;
    const RuleConstants& rule = update.rule;
    float* row = update.Row(item);
    RowStep step{Count(item), rule.lr, rule.lr};
    if (!step.is_admitted) {
      // Only its counts change.
    } else if (rule.kind == OptimizerKind::kRowwiseAdagrad) {
      step.first_rate = step.rate = RowwiseAdagradRate(rule, row[dim] += MeanSquare(item, 0, dim));
    } else if (rule.kind == OptimizerKind::kAdam) {
      step.adam = AdamStep::At(rule, row[3 * dim] += 1);
    } else if (rule.kind == OptimizerKind::kPaddleAdagrad) {
      step.first_rate = PaddleAdagradRate(rule, row[dim]);
      step.rate = PaddleAdagradRate(rule, row[dim + 1]);
      row[dim] += MeanSquare(item, 0, 1);
      if (dim > 1) row[dim + 1] += MeanSquare(item, 1, dim);
    }
    update.steps[item] = step;
  }

  // Gives whether the key now has a row.
  PS_ANYWHERE bool Count(uint32_t item) const {
    RowTail& tail = reinterpret_cast<RowTail*>(update.Row(item) + update.stride)[-1];
    const float* counts = update.Sum(item) + PaddedToFour(update.dim);
    tail.shows += counts[0];
    tail.clicks += counts[1];
    tail.has_changed = 1;
    if (tail.is_admitted == 0 &&
        admission.Admits(KeySeed(table_seed, keys[update.indexes[item]]), tail.shows)) {
      tail.is_admitted = 1;
    }
    return tail.is_admitted != 0;
  }

  PS_ANYWHERE float MeanSquare(uint32_t item, uint32_t first, uint32_t end) const {
    const float* row = update.Row(item);
    const float* sum = update.Sum(item);
    float squares = 0;
    for (uint32_t quad = 0; 4 * quad < end; ++quad) {
      const Quad weights = Load(row, update.dim, quad);
      const Quad sums = Load(sum, update.dim, quad);
      for (uint32_t i = 0; i < 4; ++i) {
        const float g = update.Gradient(weights.values[i], sums.values[i]);
        if (4 * quad + i >= first && 4 * quad + i < end) squares += g * g;
      }
    }
    return squares / (end - first);
  }

  Update update;
  Admission admission;
  uint64_t table_seed;
  const Key* keys;  // Of all rows.
};

// Items: sums. Lanes: quads.
struct StepColumns {
  PS_ANYWHERE void operator()(uint32_t item, uint32_t quad) const {
    const RowStep step = update.steps[item];
    if (!step.is_admitted) return;
    const uint32_t dim = update.dim;
    const uint32_t states = StatesPerColumn();
    float* row = update.Row(item);
    const Quad sum = Load(update.Sum(item), dim, quad);
    Quad weights = Load(row, dim, quad);
    Quad first = states > 0 ? Load(row + dim, dim, quad) : Quad{};
    Quad second = states > 1 ? Load(row + 2 * dim, dim, quad) : Quad{};
    for (uint32_t i = 0; i < 4; ++i) {
      Step(step, 4 * quad + i, sum.values[i], weights.values[i], first.values[i], second.values[i]);
    }
    Store(weights, row, dim, quad);
    if (states > 0) Store(first, row + dim, dim, quad);
    if (states > 1) Store(second, row + 2 * dim, dim, quad);
  }

  PS_ANYWHERE uint32_t StatesPerColumn() const {
    const OptimizerKind kind = update.rule.kind;
    if (kind == OptimizerKind::kAdam || kind == OptimizerKind::kFtrl) return 2;
    return kind == OptimizerKind::kAdagrad || kind == OptimizerKind::kPaddleStdAdagrad ? 1 : 0;
  }

  PS_ANYWHERE void Step(const RowStep& step, uint32_t column, float sum, float& w, float& first,
                        float& second) const {
    const float g = update.Gradient(w, sum);
    switch (update.rule.kind) {
      case OptimizerKind::kSgd:
      case OptimizerKind::kRowwiseAdagrad:
      case OptimizerKind::kPaddleAdagrad:
        return SgdRule(column == 0 ? step.first_rate : step.rate, g, w);
      case OptimizerKind::kAdagrad:
        return AdagradRule(update.rule, g, w, first);
      case OptimizerKind::kAdam:
        return AdamRule(update.rule, step.adam, g, w, first, second);
      case OptimizerKind::kFtrl:
        return FtrlRule(update.rule, g, w, first, second);
      case OptimizerKind::kPaddleStdAdagrad:
        return PaddleStdAdagradRule(update.rule, g, w, first);
    }
  }

  Update update;
};

}  // namespace parashard::kernels
