#include "worker/predictor.h"

#include <utility>

#include "checkpoint/reader.h"
#include "common/text.h"
#include "model/loss.h"
#include "table/local_parameters.h"
#include "worker/pass.h"

namespace parashard {
namespace {

// Fills `table`, which keeps no optimizer state, from the stored table of its name.
absl::Status LoadWeights(const CheckpointReader& reader, const Cancellation& cancellation,
                         Table& table) {
  const TableSpec& wanted = table.spec();
  PS_ASSIGN_OR_RETURN(const size_t index, reader.FindTable(wanted.name));
  const TableSpec& stored = reader.tables()[index];
  if (stored.dim != wanted.dim || stored.dense_size != wanted.dense_size) {
    return absl::DataLossError(absl::StrCat(reader.folder(), ": the table ", Quoted(wanted.name),
                                            " does not fit the model"));
  }
  return reader.Read(index, ShardRange(), [&](const Entry& entry) {
    if (entry.kind != EntryKind::kRow) return absl::OkStatus();
    // The weights come first, and are all that this table takes.
    table.Import(entry);
    if (table.census().rows % 4096 != 0) return absl::OkStatus();
    PS_RETURN_IF_ERROR(table.CheckRoom());
    return cancellation.status();
  });
}

}  // namespace

Predictor::Predictor(ModelCard card, int threads)
    : card_(std::move(card)), model_(card_.spec, card_.schema, threads) {}

absl::StatusOr<std::unique_ptr<Predictor>> Predictor::Load(FileSystem& files,
                                                           const std::string& folder, int threads,
                                                           const Cancellation& cancellation) {
  PS_ASSIGN_OR_RETURN(const CheckpointReader reader, CheckpointReader::Open(files, folder));
  PS_ASSIGN_OR_RETURN(const Buffer encoded, reader.Attachment(ModelCard::kAttachment));
  PS_ASSIGN_OR_RETURN(ModelCard card, At(reader.folder(), ModelCard::Decode(encoded)));
  std::unique_ptr<Predictor> predictor(new Predictor(std::move(card), threads));
  const Optimizer stateless = Optimizer::Default(OptimizerKind::kSgd);
  for (const TableSpec& spec : predictor->model_.layout().Tables(stateless, stateless, 0)) {
    predictor->tables_.push_back(std::make_unique<Table>(spec));
    PS_RETURN_IF_ERROR(LoadWeights(reader, cancellation, *predictor->tables_.back()));
  }
  return predictor;
}

absl::Status Predictor::Score(const DataFile& file, const ReadOptions& read,
                              const Cancellation& cancellation,
                              absl::FunctionRef<absl::Status(std::span<const double>)> emit) {
  ReadOptions options = read.Expecting(card_.schema);
  options.format.label_kind = LabelKind::kUnused;
  PS_ASSIGN_OR_RETURN(const auto reader, FileReader::Open({file}, options, cancellation));
  LocalParameters parameters({tables_[0].get(), tables_[1].get()}, Missing::kZeros);
  while (reader != nullptr) {
    PS_ASSIGN_OR_RETURN(const std::optional<Chunk> chunk, reader->Next());
    if (!chunk) break;
    ParsedChunk parsed = reader->Parse(*chunk, /*max_bad_rows=*/0);
    if (parsed.bad_row_count > 0) return Invalid(parsed.bad_rows[0]);
    card_.scaler.Apply(parsed.samples);
    Dataset samples;
    samples.blocks.push_back(std::move(parsed.samples));
    const std::vector<SampleRef> order = samples.Order(std::nullopt);
    std::vector<double> scores;
    PS_RETURN_IF_ERROR(
        RunPass(model_, parameters, {card_.schema, samples.blocks, order, kScoringBatchSize},
                Purpose::kScore, cancellation, [&](const Batch&, std::span<const float> outputs) {
                  for (const float output : outputs)
                    scores.push_back(parashard::Score(model_.loss(), output));
                }));
    PS_RETURN_IF_ERROR(emit(scores));
  }
  return absl::OkStatus();
}

}  // namespace parashard
