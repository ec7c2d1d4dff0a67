#pragma once

#include <cstdint>
#include <optional>

namespace parashard {

// The normalization of ids before they are hashed. A model keeps the rule that it was created with,
// as its keys depend on it. Checkpoints store the numbers, so a released rule must never change.
enum class SpellingRule : uint8_t {
  // An id is its bytes, which need not be UTF-8.
  kVerbatim = 1,
  // Text must be valid in its encoding. Booleans, null words and whole numbers have one key
  // whichever program wrote them, and a cell may hold a list.
  kCanonical = 2,
};

// The text conventions of a model's data. They are stored with the model, so that scoring reads a
// value as training did.
struct Spelling {
  SpellingRule rule = SpellingRule::kCanonical;
  std::optional<char> decimal;  // Unset until the training data or the job has shown it.
};

}  // namespace parashard
