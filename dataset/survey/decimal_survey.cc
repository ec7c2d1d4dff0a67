#include "dataset/survey/decimal_survey.h"

#include <algorithm>
#include <span>

#include "common/io/url.h"

namespace parashard {

bool NeedsDecimalSurvey(const ReadOptions& options) {
  const FormatOptions& format = options.format;
  const bool has_numbers =
      !format.dense.empty() || !format.weight.empty() || format.label_kind == LabelKind::kNumber;
  return TraitsOf(format.format).has_header && has_numbers && !format.decimal &&
         !format.spelling.decimal && !options.has_pipe();
}

std::optional<char> SurveyDecimal(const std::vector<DataFile>& files, ReadOptions options,
                                  const Cancellation& cancellation) {
  constexpr size_t kFilesExamined = 32;
  if (!NeedsDecimalSurvey(options)) return std::nullopt;
  options.chunk_bytes = 256 << 10;
  for (const DataFile& file : std::span(files).first(std::min(files.size(), kFilesExamined))) {
    if (IsUrl(file.path) || !CanBeReadAgain(file)) continue;
    const auto reader = FileReader::Open({file}, options, cancellation);
    if (reader.ok() && *reader != nullptr && (*reader)->proven_decimal())
      return (*reader)->proven_decimal();
  }
  return std::nullopt;
}

absl::StatusOr<std::optional<char>> ResolveDecimalForModel(const DecimalEvidence& evidence,
                                                           const Spelling& spelling) {
  const DecimalEvidence::Mark& point = evidence.point;
  if (spelling.decimal || spelling.rule == SpellingRule::kVerbatim || point.is_proven ||
      point.assumed_for.empty() || evidence.comma.is_proven) {
    return evidence.Resolve(spelling.decimal);
  }
  return Invalid(point.assumed_for,
                 " could be a fraction or a whole number, and the model has been trained only on "
                 "whole numbers. Set data.decimal to \".\" or \",\".");
}

}  // namespace parashard
