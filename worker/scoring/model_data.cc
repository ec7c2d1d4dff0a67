#include "worker/scoring/model_data.h"

#include <utility>

#include "dataset/survey/decimal_survey.h"

namespace parashard {

absl::Status ReadForModel(const ModelCard& card, const DataFile& file, const ReadOptions& read,
                          uint64_t max_bad_rows, const Cancellation& cancellation,
                          absl::FunctionRef<absl::Status(ParsedChunk&)> emit) {
  ReadOptions options = read.Expecting(card.schema);
  options.format.spelling = card.spelling;
  PS_ASSIGN_OR_RETURN(const auto reader, FileReader::Open({file}, options, cancellation));
  DecimalEvidence decimals;
  while (reader != nullptr) {
    PS_ASSIGN_OR_RETURN(const std::optional<Chunk> chunk, reader->Next());
    if (!chunk) break;
    ParsedChunk parsed = reader->Parse(*chunk, max_bad_rows);
    decimals.Merge(parsed.samples.decimals);
    PS_RETURN_IF_ERROR(ResolveDecimalForModel(decimals, card.spelling).status());
    PS_RETURN_IF_ERROR(emit(parsed));
  }
  return absl::OkStatus();
}

ReadOptions WithoutLabels(const ModelCard& card, const ReadOptions& read) {
  ReadOptions options = read;
  FormatOptions& format = options.format;
  format.trained_label_kind = std::exchange(format.label_kind, LabelKind::kUnused);
  // The known labels help to tell the label from the weight, in a file that has only one of them.
  if (format.negative.empty() && card.other_labels.size() < Samples::kMaxOtherLabels)
    format.negative.assign(card.other_labels.begin(), card.other_labels.end());
  return options;
}

}  // namespace parashard
