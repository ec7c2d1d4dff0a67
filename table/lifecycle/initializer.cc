#include "table/lifecycle/initializer.h"

#include <cmath>

namespace parashard {

std::string Describe(const Initializer& initializer) {
  if (initializer.kind == InitializerKind::kZeros) return "zeros";
  return absl::StrCat(initializer.kind == InitializerKind::kUniform ? "uniform(" : "normal(",
                      initializer.a, ", ", initializer.b, ", seed=", initializer.seed, ")");
}

absl::Status Initializer::Validate() const {
  if (kind > InitializerKind::kNormal) return Invalid("the initializer is of an unknown kind");
  const bool ordered = kind == InitializerKind::kUniform ? a <= b : b >= 0;
  constexpr float kLargest = 1e30F;
  if (std::abs(a) < kLargest && std::abs(b) < kLargest && ordered) return absl::OkStatus();
  return Invalid("the initializer ", Describe(*this), " has no valid range");
}

}  // namespace parashard
