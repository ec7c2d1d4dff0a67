#pragma once

// The values that formats are made of. Errors quote the text, and leave its place to the caller.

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

// For a number that is no part of a column, and so may have either mark: `decimal` if it needs one.
inline std::optional<char> MarkIfAmbiguous(std::string_view text, std::optional<char> decimal) {
  return decimal && IsAmbiguousNumber(text) ? decimal : std::nullopt;
}

// A shortcut for most dense cells: one that is empty, or a count that a float holds exactly.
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

// Also takes an empty cell, or a usual word for one such as NA, as kNoValue, and true and false as
// 1 and 0.
absl::StatusOr<float> ParseDense(std::string_view text, std::optional<char> decimal);

absl::StatusOr<float> ParseSampleWeight(std::string_view text, std::optional<char> decimal);

// Reads "INDEX:VALUE" into the open slot of `samples`, unless the value is 0.
absl::Status AddWeightedId(std::string_view text, const FeatureHasher& hasher,
                           std::optional<char> decimal, Samples& samples);

// May set `samples.open_label`, and nothing else of theirs.
absl::StatusOr<float> ParseLabel(std::string_view text, const FormatOptions& options,
                                 Samples& samples);

// Whether `text` could stand in the column of an unused label: as a label of the training data, or
// as a placeholder such as "?".
bool CouldBeLabel(std::string_view text, const FormatOptions& options);

}  // namespace parashard
