#pragma once

// Parsers for the fields that all formats share: ids, numbers, labels and weights. Errors quote the
// text, and the caller adds its location.

#include <cstdint>
#include <optional>
#include <string_view>

#include "common/hash.h"
#include "common/status.h"
#include "dataset/format/options.h"
#include "dataset/schema/limits.h"
#include "dataset/schema/samples.h"

namespace parashard {

inline bool IsPadding(char c) { return c == ' ' || c == '\t'; }

inline std::string_view Trim(std::string_view text) {
  while (!text.empty() && IsPadding(text.front())) text.remove_prefix(1);
  while (!text.empty() && IsPadding(text.back())) text.remove_suffix(1);
  return text;
}

// Takes the first word off `text`. Empty if none is left.
inline std::string_view TakeWord(std::string_view& text) {
  size_t start = 0;
  while (start < text.size() && IsPadding(text[start])) ++start;
  size_t end = start;
  while (end < text.size() && !IsPadding(text[end])) ++end;
  const std::string_view word = text.substr(start, end - start);
  text.remove_prefix(end);
  return word;
}

absl::Status TooManyIds();

absl::StatusOr<uint64_t> ParseId(std::string_view text);

// A finite number. It may have a decimal comma and separators between thousands. Without
// `decimal`, one such as 1,234 that can be read in two ways is an error.
absl::StatusOr<float> ParseNumber(std::string_view text,
                                  std::optional<char> decimal = std::nullopt);

// Whether the two decimal marks give `text` different values, as they do 1.234 and 1,234.
bool IsAmbiguousNumber(std::string_view text);

// The decimal mark of a number that can be read with only one of the two.
std::optional<char> MarkProvenBy(std::string_view text);

// For a number outside a numeric column, which may have either mark: returns `decimal` if the
// number is ambiguous.
inline std::optional<char> MarkIfAmbiguous(std::string_view text, std::optional<char> decimal) {
  return decimal && IsAmbiguousNumber(text) ? decimal : std::nullopt;
}

// The fast path for dense cells: one that is empty, or an integer that a float holds exactly.
inline std::optional<float> ParseCount(std::string_view text) {
  constexpr size_t kExactDigits = 7;
  if (text.empty()) return kNoValue;
  if (text.size() > kExactDigits) return std::nullopt;
  uint32_t count = 0;
  for (const char c : text) {
    if (c < '0' || c > '9') return std::nullopt;
    count = 10 * count + (c - '0');
  }
  return static_cast<float>(count);
}

// As ParseNumber, but an empty cell or a word such as NA is kNoValue, and booleans are 1 and 0.
absl::StatusOr<float> ParseDense(std::string_view text, std::optional<char> decimal);

absl::StatusOr<float> ParseSampleWeight(std::string_view text, std::optional<char> decimal);

// Reads "INDEX:VALUE" into the open slot of `samples`, unless the value is 0.
absl::Status AddWeightedId(std::string_view text, const FeatureHasher& hasher,
                           std::optional<char> decimal, Samples& samples);

// Changes nothing in `samples` but `open_label`.
absl::StatusOr<float> ParseLabel(std::string_view text, const FormatOptions& options,
                                 Samples& samples);

// Whether `text` could stand in the column of an unused label: as a label of the training data, or
// as a placeholder such as "?".
bool CouldBeLabel(std::string_view text, const FormatOptions& options);

}  // namespace parashard
