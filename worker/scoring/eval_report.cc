#include "worker/scoring/eval_report.h"

#include <optional>
#include <utility>

#include "common/text.h"
#include "worker/data/data_checks.h"
#include "worker/scoring/model_data.h"
#include "worker/scoring/segments.h"

namespace parashard {

absl::StatusOr<EvalReport> EvalReport::Make(const Predictor& predictor, const JobConfig& job,
                                            const std::vector<DataFile>& files,
                                            const Options& options,
                                            const Cancellation& cancellation) {
  const ModelCard& card = predictor.card();
  if (card.spec.loss != job.model.loss) {
    return Invalid("the model has the ", kLossNames[static_cast<size_t>(card.spec.loss)],
                   " loss, unlike the job. Set model.loss, which says how labels are read.");
  }
  if (card.spec.labels != job.model.labels) {
    return Invalid(
        "the model has ",
        card.spec.labels.empty() ? "one label" : "the labels " + Listed(card.spec.labels),
        ", unlike the job. Set data.label.");
  }
  PS_ASSIGN_OR_RETURN(const std::optional<size_t> group_slot, FindGroupSlot(job, card.schema));
  LoadOptions load{job.read, job.max_bad_rows, job.thread_count()};
  load.read.format.is_test = true;
  ScoreAccumulator all(card.spec, group_slot);
  std::optional<Segments> segments;
  if (!options.by.empty()) {
    PS_ASSIGN_OR_RETURN(Segments by, Segments::By(options.by, card, group_slot, load.read.format));
    segments.emplace(std::move(by));
  }
  PermutationImportance importance(predictor);
  const Interrupt interrupt = [&] { return cancellation.status(); };
  Dataset skipped;  // Only its bad rows.

  for (const DataFile& file : files) {
    uint64_t scored = 0;
    const auto add = [&](ParsedChunk& chunk) -> absl::Status {
      PS_RETURN_IF_ERROR(load.CheckBadRows(skipped.bad_row_count, chunk));
      const Samples samples = std::exchange(chunk.samples, {0, 0});
      skipped.Add(std::move(chunk));
      if (!card.other_labels.empty())
        PS_RETURN_IF_ERROR(
            CheckOtherLabels(job, card.other_labels, file.path, samples.other_labels));
      Samples scaled = samples;
      PS_ASSIGN_OR_RETURN(
          const std::vector<double> wide,
          At(file.path, predictor.Outputs(scaled, load.threads, interrupt, scored + 1)));
      const std::vector<float> outputs(wide.begin(), wide.end());
      scored += samples.size();
      for (size_t row = 0; row < samples.size(); ++row) {
        all.AddRow(samples, row, outputs);
        if (segments) PS_RETURN_IF_ERROR(segments->Add(samples, row, outputs));
      }
      if (options.with_importance) importance.Add(samples);
      return absl::OkStatus();
    };
    PS_RETURN_IF_ERROR(
        ReadForModel(predictor.card(), file, load.read, load.max_bad_rows, cancellation, add));
  }

  EvalReport report{.scores = all.FinishAlone(),
                    .bad_row_count = skipped.bad_row_count,
                    .first_bad_rows = std::move(skipped.first_bad_rows)};
  if (!report.scores.error()) return Invalid("the files hold no samples that have any weight");
  if (segments) report.segments = segments->Finish();
  if (options.with_importance) {
    PS_ASSIGN_OR_RETURN(report.importance, importance.Finish(load.threads, interrupt));
  }
  return report;
}

}  // namespace parashard
