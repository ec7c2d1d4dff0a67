#pragma once

// The fused gradient sum and optimizer step, with the semantics of Table::Push. The sum of a row's
// gradients goes straight into its update, and is never stored.

#include <cmath>

#include "gpu/kernels/runs.h"
#include "table/lifecycle/admission.h"
#include "table/lifecycle/counting.h"
#include "table/optimizer/rule_constants.h"

namespace parashard::kernels {

template <typename V>
PS_HOST_DEVICE V Splat(float value) {
  return value;
}
PS_HOST_DEVICE inline float Sqrt(float x) { return sqrtf(x); }
PS_HOST_DEVICE inline float Abs(float x) { return fabsf(x); }
PS_HOST_DEVICE inline float Max(float a, float b) { return a > b ? a : b; }
PS_HOST_DEVICE inline float CopySign(float size, float sign) { return copysignf(size, sign); }
PS_HOST_DEVICE inline float IfThenElse(bool condition, float a, float b) {
  return condition ? a : b;
}

#include "table/optimizer/optimizer_rules.inc"

// One table's step.
struct Update {
  Runs runs;
  Rows rows;
  uint32_t lanes;  // Each takes every so-many-th quad.
  RuleConstants rule;
  float scale;             // Multiplies the gradients.
  uint32_t rounding_seed;  // For large counts.
  Admission admission;
  uint64_t table_seed;
  const Key* keys;  // Of all rows.
};

// Cooperative. Items: sorted ids, of which each run's first does the work.
//
// All lanes read the row's tail and scalars before the reduction, and lane 0 writes them after it.
// A rule that needs the whole row's gradient also steps the weights after it, and any other before.
template <OptimizerKind kKind>
struct UpdateRows : Update {
  static constexpr uint32_t kVectors = VectorsOf(kKind);
  // The sums of squared gradients: of the whole row, or of its first column and of the others.
  static constexpr int kTotals = kKind == OptimizerKind::kRowwiseAdagrad  ? 1
                                 : kKind == OptimizerKind::kPaddleAdagrad ? 2
                                                                          : 0;
  static constexpr bool kHasScalars = kTotals > 0 || kKind == OptimizerKind::kAdam;

  // One quad of each vector.
  struct Columns {
    Quad vectors[kVectors];
    Term sum;
  };

  struct Lane {
    uint32_t index;
    uint32_t end;
    RowTail tail;
    Quad scalars;
    Columns columns;  // Its last.
    float totals[2];
  };

  PS_HOST_DEVICE bool HasWork(uint32_t place) const { return runs.Starts(place); }

  PS_HOST_DEVICE Lane Begin(uint32_t place, uint32_t lane) const {
    Lane held{runs.IndexAt(place)};
    if (lane >= runs.quads) return held;
    held.tail = std::bit_cast<RowTail>(Quad(rows.tails[held.index]));
    if constexpr (kHasScalars) held.scalars = rows[held.index][kVectors * runs.quads];
    held.end = runs.EndOf(place);
    for (uint32_t quad = lane; quad < runs.quads; quad += lanes) {
      held.columns = Read(held, place, quad);
      if constexpr (kTotals > 0) {
        AddSquares(held, quad);
      } else if (IsAdmitted(held)) {
        StepColumns(held, held.columns, quad);
      }
    }
    return held;
  }

  PS_HOST_DEVICE void Finish(uint32_t place, uint32_t lane, const Lane& held) const {
    if (lane >= (kTotals > 0 ? runs.quads : 1)) return;
    const bool is_admitted = IsAdmitted(held);
    if constexpr (kTotals > 0) {
      for (uint32_t quad = lane; is_admitted && quad < runs.quads; quad += lanes) {
        StepColumns(held, quad + lanes < runs.quads ? Read(held, place, quad) : held.columns, quad);
      }
      if (lane > 0) return;
    }
    if (kHasScalars && is_admitted) rows[held.index][kVectors * runs.quads] = NewScalars(held);
    rows.tails[held.index] = std::bit_cast<Quad>(NewTail(held, is_admitted));
  }

  PS_HOST_DEVICE RowTail NewTail(const Lane& held, bool is_admitted) const {
    const Term& sum = held.columns.sum;
    const RowTail& old = held.tail;
    const float admitted = is_admitted ? 1.0F : 0;
    if (old.shows < kManyShows)
      return {old.shows + sum.shows, old.clicks + sum.clicks, admitted, 1};
    // A graph repeats its seed at every step, but not the gradient.
    const uint64_t seed = keys[held.index] ^ Mix(uint64_t{rounding_seed} << 32 |
                                                 std::bit_cast<uint32_t>(sum.gradient.values[0]));
    return {AddToCount(old.shows, sum.shows, seed), AddToCount(old.clicks, sum.clicks, seed),
            admitted, 1};
  }

  // The row's loads are under way while its gradient is summed.
  PS_HOST_DEVICE Columns Read(const Lane& held, uint32_t place, uint32_t quad) const {
    Columns columns;
    for (uint32_t vector = 0; vector < kVectors; ++vector) {
      columns.vectors[vector] = rows[held.index][vector * runs.quads + quad];
    }
    columns.sum = runs.Sum(place, held.end, quad);
    return columns;
  }

  // Whether the key has a row, now that this step's shows count.
  PS_HOST_DEVICE bool IsAdmitted(const Lane& held) const {
    return held.tail.is_admitted != 0 || admission.Admits(KeySeed(table_seed, keys[held.index]),
                                                          held.tail.shows + held.columns.sum.shows);
  }

  PS_HOST_DEVICE float Gradient(const Columns& columns, uint32_t i) const {
    return WithWeightDecay(rule, columns.vectors[0].values[i],
                           columns.sum.gradient.values[i] * scale);
  }

  // The padding's weights and gradients are zeros, and add nothing.
  PS_HOST_DEVICE void AddSquares(Lane& held, uint32_t quad) const {
    for (uint32_t i = 0; i < 4; ++i) {
      const float g = Gradient(held.columns, i);
      if (kTotals == 1 || 4 * quad + i == 0) {
        held.totals[0] += g * g;
      } else {
        held.totals[1] += g * g;
      }
    }
  }

  PS_HOST_DEVICE Quad NewScalars(const Lane& held) const {
    const uint32_t dim = rows.layout.dim;
    Quad scalars = held.scalars;
    if constexpr (kKind == OptimizerKind::kAdam) scalars.values[0] += 1;
    if constexpr (kKind == OptimizerKind::kRowwiseAdagrad)
      scalars.values[0] += held.totals[0] / dim;
    if constexpr (kKind == OptimizerKind::kPaddleAdagrad) {
      scalars.values[0] += held.totals[0];
      if (dim > 1) scalars.values[1] += held.totals[1] / (dim - 1);
    }
    return scalars;
  }

  PS_HOST_DEVICE void StepColumns(const Lane& held, Columns columns, uint32_t quad) const {
    using enum OptimizerKind;
    [[maybe_unused]] AdamStep adam{};
    if constexpr (kKind == kAdam) adam = AdamStep::At(rule, NewScalars(held).values[0]);
    for (uint32_t i = 0; i < 4; ++i) {
      if (4 * quad + i >= rows.layout.dim) continue;
      const float g = Gradient(columns, i);
      const auto value = [&](uint32_t vector) -> float& {
        return columns.vectors[vector].values[i];
      };
      if constexpr (kKind == kSgd) {
        SgdRule(rule.lr, g, value(0));
      } else if constexpr (kKind == kRowwiseAdagrad) {
        SgdRule(RowwiseAdagradRate(rule, NewScalars(held).values[0]), g, value(0));
      } else if constexpr (kKind == kPaddleAdagrad) {
        const float squares = 4 * quad + i == 0 ? held.scalars.values[0] : held.scalars.values[1];
        SgdRule(PaddleAdagradRate(rule, squares), g, value(0));
      } else if constexpr (kKind == kAdagrad) {
        AdagradRule(rule, g, value(0), value(1));
      } else if constexpr (kKind == kPaddleStdAdagrad) {
        PaddleStdAdagradRule(rule, g, value(0), value(1));
      } else if constexpr (kKind == kAdam) {
        AdamRule(rule, adam, g, value(0), value(1), value(2));
      } else {
        static_assert(kKind == kFtrl);
        FtrlRule(rule, g, value(0), value(1), value(2));
      }
    }
    for (uint32_t vector = 0; vector < kVectors; ++vector) {
      rows[held.index][vector * runs.quads + quad] = columns.vectors[vector];
    }
  }
};

}  // namespace parashard::kernels
