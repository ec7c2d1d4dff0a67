#include "dataset/format/fields.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/text.h"
#include "dataset/format/id_text.h"
#include "fast_float/fast_float.h"

namespace parashard {
namespace {

std::optional<float> ReadPlain(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  float value = 0;
  const auto [end, error] = fast_float::from_chars(text.begin(), text.end(), value);
  // Out of range leaves a zero or an infinity.
  if (error == std::errc::invalid_argument || end != text.end()) return std::nullopt;
  return value;
}

// Reads `text` with `decimal` as its decimal mark, and anything else between groups of three.
std::optional<float> ReadGrouped(std::string_view text, char decimal) {
  std::string plain =
      absl::StrReplaceAll(text, {{"\u00a0", " "}, {"\u202f", " "}, {"\u2212", "-"}});
  const size_t mark = plain.find(decimal);
  const std::string fraction = mark == std::string::npos ? "" : "." + plain.substr(mark + 1);
  plain.resize(std::min(mark, plain.size()));
  const std::string sign =
      plain.starts_with('-') || plain.starts_with('+') ? plain.substr(0, 1) : "";
  const std::vector<std::string> groups =
      absl::StrSplit(plain.substr(sign.size()), absl::ByAnyChar(",.' "));
  if (groups.size() > 1) {
    const auto is_three = [](const std::string& group) {
      return group.size() == 3 && std::ranges::all_of(group, absl::ascii_isdigit);
    };
    const char between = plain[sign.size() + groups[0].size()];
    if (std::cmp_not_equal(std::ranges::count(plain, between), groups.size() - 1))
      return std::nullopt;
    const bool leads = !groups[0].empty() && groups[0].size() <= 3 && groups[0][0] != '0';
    if (!leads || !std::all_of(groups.begin() + 1, groups.end(), is_three)) return std::nullopt;
  }
  return ReadPlain(absl::StrCat(sign, absl::StrJoin(groups, ""), fraction));
}

bool IsOneOf(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](auto word) { return absl::EqualsIgnoreCase(text, word); });
}

absl::StatusOr<float> ParseBinaryLabel(std::string_view text, const FormatOptions& options,
                                       Samples& samples) {
  if (!options.positive.empty()) {
    std::optional<float> number = ReadPlain(text);
    if (!number && absl::StrContains(text, ',') && !IsAmbiguousNumber(text))
      number = ReadGrouped(text, ',');
    const auto matches = [&](const std::string& label) {
      return absl::EqualsIgnoreCase(text, label) || (number && number == ReadPlain(label));
    };
    if (std::ranges::any_of(options.positive, matches)) return 1;
    if (std::ranges::any_of(options.negative, matches)) return 0;
    if (options.spelling.rule != SpellingRule::kVerbatim && IsNullWord(text))
      return Invalid("the label is ", Quoted(text),
                     ", which is an empty cell. If it means a negative, list it in data.negative");
    if (!options.negative.empty()) {
      return Invalid(Quoted(text), " is neither data.positive nor in data.negative");
    }
    if (samples.other_labels.size() < Samples::kMaxOtherLabels) {
      samples.open_label = number ? absl::StrCat(*number) : absl::AsciiStrToLower(text);
    }
    return 0;
  }
  if (text == "1" || text == "0") return text == "1" ? 1 : 0;
  if (IsOneOf(text, {"true", "yes"})) return 1;
  if (IsOneOf(text, {"false", "no"})) return 0;
  const absl::StatusOr<float> number = ParseNumber(text, options.decimal);
  if (number.ok() && (*number == 1 || *number == 0 || *number == -1)) return *number == 1 ? 1 : 0;
  return Invalid(Quoted(text),
                 " is not 0/1, -1/+1, true/false or yes/no. For other labels, set data.positive, "
                 "or model.loss = \"squared\"");
}

}  // namespace

absl::Status TooManyIds() {
  return Invalid("it has more than ", WithCommas(kMaxIds),
                 " values, the limit for one slot of a sample");
}

absl::StatusOr<uint64_t> ParseId(std::string_view text) {
  uint64_t id = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), id);
  if (error == std::errc() && end == text.end()) return id;
  return Invalid(Quoted(text), " is not a whole number from 0 to 2^64 - 1");
}

absl::StatusOr<float> ParseNumber(std::string_view text, std::optional<char> decimal) {
  std::optional<float> value = decimal == ',' ? std::nullopt : ReadPlain(text);
  if (!value) [[unlikely]] {
    if (!decimal && IsAmbiguousNumber(text)) {
      return Invalid(Quoted(text), " could be ", ReadGrouped(text, '.').value_or(0), " or ",
                     ReadGrouped(text, ',').value_or(0), ". Set data.decimal to \".\" or \",\"");
    }
    value = ReadGrouped(text, decimal.value_or('.'));
    if (!value && !decimal) value = ReadGrouped(text, ',');
  }
  if (!value && decimal && ReadGrouped(text, decimal == ',' ? '.' : ',')) {
    return Invalid(Quoted(text), " is not a number with ", NameOfMark(*decimal),
                   ", which is the mark of this data (data.decimal)");
  }
  if (!value) return Invalid(Quoted(text), " is not a number");
  if (!std::isfinite(*value)) return Invalid(Quoted(text), " is not a finite 32-bit number");
  return *value;
}

bool IsAmbiguousNumber(std::string_view text) {
  constexpr size_t kTail = 4;  // The mark and three digits.
  if (text.size() <= kTail) return false;
  const char mark = text[text.size() - kTail];
  if (mark != '.' && mark != ',') return false;
  for (const std::string_view sign : {"-", "+", "\u2212"}) {
    if (absl::ConsumePrefix(&text, sign)) break;
  }
  return text.size() > kTail && text.size() <= 3 + kTail && text[0] != '0' &&
         std::cmp_equal(std::ranges::count_if(text, absl::ascii_isdigit), text.size() - 1);
}

std::optional<char> MarkProvenBy(std::string_view text) {
  if (text.find_first_of(".,") == text.npos || IsAmbiguousNumber(text)) return std::nullopt;
  if (ReadPlain(text) || ReadGrouped(text, '.')) return '.';
  return ReadGrouped(text, ',') ? std::optional(',') : std::nullopt;
}

absl::StatusOr<float> ParseDense(std::string_view text, std::optional<char> decimal) {
  if (const std::optional<float> count = ParseCount(text)) return *count;
  if (!absl::ascii_isdigit(text.back())) {
    if (IsOneOf(text, {"NA", "NaN", "N/A", "#N/A", "null", "None", "?", "\\N"})) return kNoValue;
    if (IsOneOf(text, {"true"})) return 1;
    if (IsOneOf(text, {"false"})) return 0;
  }
  return ParseNumber(text, decimal);
}

absl::StatusOr<float> ParseSampleWeight(std::string_view text, std::optional<char> decimal) {
  PS_ASSIGN_OR_RETURN(const float weight, ParseNumber(text, decimal));
  if (weight < 0) return Invalid("the sample weight ", Quoted(text), " is negative");
  return weight;
}

absl::Status AddWeightedId(std::string_view text, const FeatureHasher& hasher,
                           std::optional<char> decimal, Samples& samples) {
  const size_t colon = text.find(':');
  if (colon == text.npos) return Invalid(Quoted(text), " is not INDEX:VALUE");
  PS_ASSIGN_OR_RETURN(const uint64_t index, ParseId(text.substr(0, colon)));
  PS_ASSIGN_OR_RETURN(const float weight, ParseNumber(text.substr(colon + 1), decimal));
  if (weight != 0) samples.AddId(hasher(index), weight);
  return absl::OkStatus();
}

absl::StatusOr<float> ParseLabel(std::string_view text, const FormatOptions& options,
                                 Samples& samples) {
  if (options.label_kind == LabelKind::kUnused) return 0;
  if (text.empty()) return Invalid("the label is empty");
  if (options.label_kind == LabelKind::kNumber) return ParseNumber(text, options.decimal);
  return ParseBinaryLabel(text, options, samples);
}

bool CouldBeLabel(std::string_view text, const FormatOptions& options) {
  const absl::StatusOr<float> number = ParseDense(text, MarkIfAmbiguous(text, '.'));
  if (number.ok() && (std::isnan(*number) || *number == 0 || *number == -1)) return true;
  const bool is_unused = options.label_kind == LabelKind::kUnused;
  if ((is_unused ? options.trained_label_kind : options.label_kind) == LabelKind::kNumber)
    return number.ok();
  Samples scratch(0, 0);
  return ParseBinaryLabel(text, options, scratch).ok();
}

}  // namespace parashard
