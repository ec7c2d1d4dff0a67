#include "worker/data/spelling_agreement.h"

#include "dataset/survey/decimal_survey.h"

namespace parashard {

absl::Status AgreeOnSpelling(TrainerContext& context, const std::optional<ModelCard>& card,
                             const std::vector<DataFile>& files, const std::string& name,
                             ReadOptions& read) {
  Spelling& spelling = read.format.spelling;
  if (card) spelling = card->spelling;
  if (!NeedsDecimalSurvey(read)) return absl::OkStatus();
  context.times.Begin(Activity::kLoading);
  const std::optional<char> found =
      context.is_trainer_0() ? SurveyDecimal(files, read, context.cancellation) : std::nullopt;
  PS_ASSIGN_OR_RETURN(const auto marks,
                      context.membership.Gather("find the decimal mark of " + name,
                                                found ? std::string{*found} : ""));
  if (!marks[0].empty()) spelling.decimal = marks[0][0];
  return absl::OkStatus();
}

absl::Status SettleDecimal(TrainerContext& context, std::span<const Samples> blocks,
                           const std::string& name, ReadOptions& read,
                           std::optional<ModelCard>& card) {
  FormatOptions& format = read.format;
  std::optional<char>& mark = format.spelling.decimal;
  if (format.decimal) {
    mark = format.decimal;
  } else if (TraitsOf(format.format).has_cells) {
    DecimalEvidence own;
    for (const Samples& block : blocks) own.Merge(block.decimals);
    PS_ASSIGN_OR_RETURN(const auto texts,
                        context.membership.Gather("check the numbers of " + name, own.ToText()));
    DecimalEvidence all;
    for (const std::string& text : texts) all.Merge(DecimalEvidence::FromText(text));
    // Other data may have settled the card's mark since these files were opened.
    if (card && card->spelling.decimal) mark = card->spelling.decimal;
    PS_ASSIGN_OR_RETURN(mark,
                        card ? ResolveDecimalForModel(all, format.spelling) : all.Resolve(mark));
  }
  if (card && !format.is_test) card->spelling.decimal = mark;
  return absl::OkStatus();
}

}  // namespace parashard
