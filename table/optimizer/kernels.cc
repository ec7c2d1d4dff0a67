#include "table/optimizer/kernels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "common/os/flush_denormals.h"
#include "table/optimizer/rule_constants.h"

// Highway compiles this file once for each instruction set, by including it again.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "table/optimizer/kernels.cc"
// clang-format off
#include "table/optimizer/vector_targets.h"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace parashard::HWY_NAMESPACE {
namespace {

// clang-format off
#include "table/optimizer/vector_columns.inc"
#include "table/optimizer/optimizer_rules.inc"
// clang-format on

// Steps rows by one rule. Its methods take the row, then the row's gradient.
class RowUpdater {
 public:
  RowUpdater(const Optimizer& optimizer, size_t dim, float scale)
      : constants_(optimizer.Constants()),
        adam_(AdamStep::At(constants_, 1)),
        dim_(dim),
        per_column_(1.0F / dim),
        scale_(scale) {}

  HWY_INLINE void Descend(float rate, float* row, const float* gradient) const {
    ForEachVector(row, gradient, [&](auto, Vector g, Vector& w) HWY_ATTR { SgdRule(rate, g, w); });
  }

  HWY_INLINE void Sgd(float* row, const float* gradient) const {
    Descend(constants_.lr, row, gradient);
  }

  HWY_INLINE void Adagrad(float* row, const float* gradient) {
    ForEachVector(row, gradient, [&](auto at, Vector g, Vector& w) HWY_ATTR {
      Vector squares = at.Load(row + dim_);
      AdagradRule(constants_, g, w, squares);
      at.Store(squares, row + dim_);
    });
  }

  // Takes up to a vector's worth of rows, whose slow roots and divisions it does at once.
  HWY_INLINE void RowwiseAdagrad(std::span<float* const> rows, const float* gradients) const {
    std::array<float, hn::MaxLanes(Floats())> rates;
    rates.fill(1);
    for (size_t i = 0; i < rows.size(); ++i) {
      rates[i] = rows[i][dim_] += SumOfSquares(rows[i], gradients + i * dim_) * per_column_;
    }
    hn::StoreU(RowwiseAdagradRate(constants_, hn::LoadU(Floats(), rates.data())), Floats(),
               rates.data());
    for (size_t i = 0; i < rows.size(); ++i) Descend(rates[i], rows[i], gradients + i * dim_);
  }

  HWY_INLINE void Adam(float* row, const float* gradient) {
    // The count stops at 2^24, long after the corrections have reached 1.
    const float count = row[3 * dim_] += 1;
    if (count != adam_.count) adam_ = AdamStep::At(constants_, count);
    WithTwoStates(row, gradient, [&](Vector g, Vector& w, Vector& mean, Vector& squares) HWY_ATTR {
      AdamRule(constants_, adam_, g, w, mean, squares);
    });
  }

  HWY_INLINE void Ftrl(float* row, const float* gradient) {
    WithTwoStates(row, gradient, [&](Vector g, Vector& w, Vector& n, Vector& z) HWY_ATTR {
      FtrlRule(constants_, g, w, n, z);
    });
  }

  HWY_INLINE void PaddleStdAdagrad(float* row, const float* gradient) {
    ForEachVector(row, gradient, [&](auto at, Vector g, Vector& w) HWY_ATTR {
      Vector squares = at.Load(row + dim_);
      PaddleStdAdagradRule(constants_, g, w, squares);
      at.Store(squares, row + dim_);
    });
  }

  // For weights that share `squares`.
  HWY_INLINE void PaddleAdagrad(float* weights, const float* gradient, float& squares) const {
    const float rate = hn::GetLane(PaddleAdagradRate(constants_, Splat<Vector>(squares)));
    squares += SumOfSquares(weights, gradient) * per_column_;
    Descend(rate, weights, gradient);
  }

 private:
  template <typename V>
  HWY_INLINE V Effective(V w, V gradient) const {
    return WithWeightDecay(constants_, w, gradient * Splat<V>(scale_));
  }

  template <typename Body>
  HWY_INLINE void ForEachVector(float* row, const float* gradient, Body body) const {
    ForEachColumns(dim_, [&](auto at) HWY_ATTR {
      Vector w = at.Load(row);
      body(at, Effective(w, at.Load(gradient)), w);
      at.Store(w, row);
    });
  }

  template <typename Rule>
  HWY_INLINE void WithTwoStates(float* row, const float* gradient, Rule rule) const {
    ForEachVector(row, gradient, [&](auto at, Vector g, Vector& w) HWY_ATTR {
      Vector first = at.Load(row + dim_);
      Vector second = at.Load(row + 2 * dim_);
      rule(g, w, first, second);
      at.Store(first, row + dim_);
      at.Store(second, row + 2 * dim_);
    });
  }

  // Eight running sums on every processor, so that the result has one order.
  HWY_INLINE float SumOfSquares(const float* row, const float* gradient) const {
    const hn::FixedTag<float, 4> four;
    Vector sums = hn::Zero(Floats());
    [[maybe_unused]] Vector other_sums = sums;
    ForEachColumns(dim_, [&](auto at) HWY_ATTR {
      const Vector g = Effective(at.Load(row), at.Load(gradient));
      sums += g * g;
      if constexpr (hn::MaxLanes(Floats()) == 4) std::swap(sums, other_sums);
    });
#if HWY_MAX_BYTES == 16
    auto total = sums + other_sums;
#else
    auto total = hn::LowerHalf(four, sums) + hn::UpperHalf(four, sums);
#endif
    total += hn::Shuffle1032(total);
    return hn::GetLane(total + hn::Reverse2(four, total));
  }

  const RuleConstants constants_;
  AdamStep adam_;
  const size_t dim_;
  const float per_column_;
  const float scale_;
};

template <auto rule>
void UpdateEach(const Optimizer& optimizer, size_t dim, std::span<float* const> rows,
                const float* gradients, float scale) {
  RowUpdater updater(optimizer, dim, scale);
  for (float* row : rows) {
    (updater.*rule)(row, gradients);
    gradients += dim;
  }
}

void UpdateRowwise(const Optimizer& optimizer, size_t dim, std::span<float* const> rows,
                   const float* gradients, float scale) {
  const RowUpdater updater(optimizer, dim, scale);
  // Weight decay makes a row's rate depend on its weights, and a row may come twice.
  const size_t group = optimizer.weight_decay == 0 ? hn::Lanes(Floats()) : 1;
  for (size_t first = 0; first < rows.size(); first += group) {
    updater.RowwiseAdagrad(rows.subspan(first, std::min(group, rows.size() - first)),
                           gradients + first * dim);
  }
}

void UpdatePaddle(const Optimizer& optimizer, size_t dim, std::span<float* const> rows,
                  const float* gradients, float scale) {
  const RowUpdater first(optimizer, 1, scale);
  const RowUpdater rest(optimizer, std::max<size_t>(dim - 1, 1), scale);
  for (float* row : rows) {
    first.PaddleAdagrad(row, gradients, row[dim]);
    if (dim > 1) rest.PaddleAdagrad(row + 1, gradients + 1, row[dim + 1]);
    gradients += dim;
  }
}

void UpdateRowsKernel(const Optimizer& optimizer, size_t dim, std::span<float* const> rows,
                      const float* gradients, float scale) {
  // In the order of OptimizerKind.
  constexpr std::array kLoops = {UpdateEach<&RowUpdater::Sgd>,
                                 UpdateEach<&RowUpdater::Adagrad>,
                                 UpdateRowwise,
                                 UpdateEach<&RowUpdater::Adam>,
                                 UpdateEach<&RowUpdater::Ftrl>,
                                 UpdatePaddle,
                                 UpdateEach<&RowUpdater::PaddleStdAdagrad>};
  static_assert(kLoops.size() == std::size(kOptimizerNames));
  kLoops[static_cast<size_t>(optimizer.kind)](optimizer, dim, rows, gradients, scale);
}

size_t FindOutOfRangeKernel(std::span<const float> values, float limit) {
  // Without their signs, the bits of floats are in their order, and those of NaN come last.
  const hn::RebindToSigned<Floats> bits;
  constexpr size_t kBlock = 64;
  size_t i = 0;
  for (; i + kBlock <= values.size(); i += kBlock) {
    auto largest = hn::Zero(bits);
    HWY_UNROLL(8)
    for (size_t k = 0; k < kBlock; k += hn::Lanes(bits))
      largest = hn::Max(largest, hn::BitCast(bits, hn::Abs(hn::LoadU(Floats(), &values[i + k]))));
    if (!hn::AllFalse(bits, hn::Gt(largest, hn::BitCast(bits, Splat(limit))))) break;
  }
  while (i < values.size() && std::abs(values[i]) <= limit) ++i;
  return i;
}

}  // namespace
}  // namespace parashard::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace parashard {

HWY_EXPORT(UpdateRowsKernel);
HWY_EXPORT(FindOutOfRangeKernel);

void UpdateRows(const Optimizer& optimizer, size_t dim, std::span<float* const> rows,
                const float* gradients, float scale) {
  const FlushDenormals flush;
  HWY_DYNAMIC_DISPATCH(UpdateRowsKernel)(optimizer, dim, rows, gradients, scale);
}

size_t FindOutOfRange(std::span<const float> values, float limit) {
  return HWY_DYNAMIC_DISPATCH(FindOutOfRangeKernel)(values, limit);
}

}  // namespace parashard
#endif
