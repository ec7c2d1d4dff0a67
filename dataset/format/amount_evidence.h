#pragma once

#include <cmath>
#include <cstddef>
#include <optional>
#include <set>
#include <string_view>

#include "dataset/format/fields.h"

namespace parashard {

// The lines at the start of a file, its header included, from which its conventions are inferred.
inline constexpr size_t kRowsObserved = 1000;

// What the cells of a sparse column say of whether it holds amounts.
struct AmountEvidence {
  void Add(std::string_view cell, std::optional<char> decimal) {
    if (has_text) return;
    const absl::StatusOr<float> number = ParseDense(cell, decimal);
    has_text = !number.ok();
    if (number.ok() && std::abs(*number - std::trunc(*number)) > 0) fractions.insert(*number);
  }

  // A few fractions are rather categories, such as sizes or versions.
  bool suggests_amounts() const { return !has_text && fractions.size() >= 20; }

  bool has_text = false;
  std::set<float> fractions;
};

}  // namespace parashard
