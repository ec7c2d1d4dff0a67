#include "table/row_initializer.h"

#include <algorithm>

#include "common/random.h"
#include "table/lifecycle/uniform.h"

namespace parashard {

RowInitializer::RowInitializer(const TableSpec& spec)
    : initializer_(spec.initializer),
      table_seed_(HashBytes(spec.name, spec.initializer.seed)),
      dim_(spec.dim),
      state_size_(spec.optimizer.StateSize(spec.dim)),
      accumulators_(spec.optimizer.kind == OptimizerKind::kAdam || spec.optimizer.is_paddles()
                        ? 0
                        : std::min<size_t>(state_size_, spec.dim)),
      accumulator_(static_cast<float>(spec.optimizer.initial_accumulator_value)) {}

void RowInitializer::FillWeights(Key key, float* weights) const {
  const uint64_t seed = SeedOf(key);
  Random random(seed);
  const double a = initializer_.a;
  const double b = initializer_.b;
  switch (initializer_.kind) {
    case InitializerKind::kZeros:
      std::fill_n(weights, dim_, 0.0F);
      break;
    case InitializerKind::kUniform:
      FillUniform(seed, a, b, {weights, dim_});
      break;
    case InitializerKind::kNormal:
      std::generate_n(weights, dim_, [&] { return a + b * random.Normal(); });
      break;
  }
}

void RowInitializer::FillState(float* state) const {
  std::fill_n(state, accumulators_, accumulator_);
  std::fill(state + accumulators_, state + state_size_, 0.0F);
}

}  // namespace parashard
