#include "dataset/format/csv/file_decimal.h"

#include "common/text.h"
#include "dataset/format/fields.h"

namespace parashard {

FileDecimal::FileDecimal(const FormatOptions& options, std::optional<char> proven)
    : mark_(options.decimal ? options.decimal : (proven ? proven : options.spelling.decimal)),
      conflicts_with_model_(!options.decimal && options.spelling.decimal &&
                            options.spelling.decimal != mark_),
      is_unresolved_(!options.decimal && !options.spelling.decimal) {}

absl::Status FileDecimal::Check(std::string_view number, std::string_view column,
                                DecimalEvidence& evidence) const {
  DecimalEvidence::Mark& used = mark_ == ',' ? evidence.comma : evidence.point;
  if (IsAmbiguousNumber(number)) {
    if (conflicts_with_model_) {
      return Invalid(Quoted(number), " could be ", ParseNumber(number, '.').value_or(0), " or ",
                     ParseNumber(number, ',').value_or(0), ", as this file has ",
                     NameOfMark(*mark_), " and the training data ",
                     NameOfMark(mark_ == ',' ? '.' : ','), ". Set data.decimal to \".\" or \",\"");
    }
    if (used.assumed_for.empty())
      used.assumed_for = absl::StrCat("column ", Quoted(column), ": ", Quoted(number));
  } else if (is_unresolved_ && !(mark_ && used.is_proven)) {
    if (const std::optional<char> proven = MarkProvenBy(number))
      (proven == ',' ? evidence.comma : evidence.point).is_proven = true;
  }
  return absl::OkStatus();
}

}  // namespace parashard
