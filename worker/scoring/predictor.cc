#include "worker/scoring/predictor.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "common/text.h"
#include "communicator/client/servers.h"
#include "model/loss.h"
#include "table/spec_codec.h"
#include "worker/scoring/model_data.h"

namespace parashard {
namespace {

absl::Status NoModelIn(std::string_view version) {
  return Refused(version,
                 " holds no built-in model. Only `parashard train` saves one; a model of your own "
                 "scores with its own code.");
}

void CountIds(const Batch& batch, size_t slots, std::span<const float> rows,
              Predictor::IdCounts& counts) {
  counts.all.resize(slots);
  counts.unknown.resize(slots);
  if (batch.keys.empty()) return;
  const size_t dim = rows.size() / batch.keys.size();
  std::vector<uint8_t> is_unknown(batch.keys.size());
  for (size_t key = 0; key < is_unknown.size(); ++key) {
    is_unknown[key] =
        std::ranges::all_of(rows.subspan(key * dim, dim), [](float value) { return value == 0; })
            ? 1
            : 0;
  }
  for (size_t sample = 0; sample < batch.size(); ++sample) {
    const uint32_t* bounds = &batch.offsets[sample * slots];
    for (size_t slot = 0; slot < slots; ++slot) {
      counts.all[slot] += bounds[slot + 1] - bounds[slot];
      for (uint32_t id = bounds[slot]; id < bounds[slot + 1]; ++id)
        counts.unknown[slot] += is_unknown[batch.rows[id]];
    }
  }
}

}  // namespace

// The state that one call needs for itself. It is costly to create: threads, buffers and a copy of
// the dense weights.
struct Predictor::Scratch {
  std::unique_ptr<TrainableModel> model;
  BatchRows rows;
};

// An object pool of idle Scratch. It never blocks on its mutex, which a forked child may have
// inherited in the locked state. If the mutex is taken, the caller creates or drops an object.
class Predictor::ScratchPool {
 public:
  absl::StatusOr<std::unique_ptr<Scratch>> Take(const Predictor& predictor, int threads) {
    if (const std::unique_lock lock(mutex_, std::try_to_lock); lock.owns_lock()) {
      if (auto idle = idle_.extract(threads)) return std::move(idle.mapped());
    }
    PS_ASSIGN_OR_RETURN(auto model,
                        MakeModel(predictor.card_, /*seed=*/0, threads, predictor.load_module_));
    PS_RETURN_IF_ERROR(predictor.card_.CheckTensors(model->tensors()));
    return std::make_unique<Scratch>(std::move(model), predictor.dense_);
  }

  void Return(std::unique_ptr<Scratch> scratch, int threads) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (lock.owns_lock()) idle_.emplace(threads, std::move(scratch));
  }

 private:
  std::mutex mutex_;
  std::multimap<int, std::unique_ptr<Scratch>> idle_;  // By their number of threads.
};

absl::StatusOr<Predictor> Predictor::Make(const Buffer& card, std::span<const TableSpec> tables,
                                          Pull pull, LoadModule load_module,
                                          const Interrupt& interrupt) {
  Predictor predictor;
  PS_ASSIGN_OR_RETURN(predictor.card_, ModelCard::Decode(card));
  predictor.inputs_ = predictor.card_.Inputs();
  const std::vector<TableSpec> wanted = predictor.card_.Tables({}, {}, 0);
  for (const TableSpec& table : wanted) {
    const auto stored = std::ranges::find(tables, table.name, &TableSpec::name);
    if (stored == tables.end() || stored->dim != table.dim ||
        stored->dense_size != table.dense_size) {
      return absl::DataLossError(
          absl::StrCat("the table ", Quoted(table.name), " does not fit the model"));
    }
  }
  predictor.sparse_ = wanted[ModelLayout::kSparse];
  predictor.dense_.resize(wanted.size());
  for (size_t i = ModelLayout::kDense; i < wanted.size(); ++i) {
    predictor.dense_[i].resize(wanted[i].dense_rows() * wanted[i].dim);
    PS_RETURN_IF_ERROR(pull(wanted[i], wanted[i].DenseKeys(), predictor.dense_[i], interrupt));
  }
  predictor.load_module_ = std::move(load_module);
  predictor.pull_ = std::move(pull);
  predictor.pool_ = std::make_shared<ScratchPool>();
  // A module that does not fit shows now, and not at the first request.
  PS_ASSIGN_OR_RETURN(auto scratch, predictor.pool_->Take(predictor, 1));
  predictor.pool_->Return(std::move(scratch), 1);
  return predictor;
}

absl::StatusOr<Predictor> Predictor::Load(FileSystem& files, const std::string& folder,
                                          const Interrupt& interrupt, LoadModule load_module) {
  PS_ASSIGN_OR_RETURN(const CheckpointReader reader, CheckpointReader::Open(files, folder));
  const absl::StatusOr<Buffer> card = reader.Attachment(ModelCard::kAttachment);
  if (!card.ok()) return NoModelIn(reader.folder());
  PS_ASSIGN_OR_RETURN(Weights::Ptr all, Weights::Read(reader, ShardRange(), {}, interrupt,
                                                      WeightPlacement::ForOneVersion()));
  return At(reader.folder(), Of(std::move(all), *card, std::move(load_module)));
}

absl::StatusOr<Predictor> Predictor::Of(Weights::Ptr weights, const Buffer& card,
                                        LoadModule load_module) {
  if (card.size() == 0) return NoModelIn("it");
  const std::vector<TableSpec> tables = weights->tables();
  const auto pull = [all = std::move(weights)](const TableSpec& table, std::span<const Key> keys,
                                               std::span<float> rows,
                                               const Interrupt&) -> absl::Status {
    PS_ASSIGN_OR_RETURN(const size_t index, all->FindTable(table.name));
    all->Pull(index, keys, OnMissing::kZeros, rows);
    return absl::OkStatus();
  };
  return Make(card, tables, pull, std::move(load_module), nullptr);
}

absl::StatusOr<Predictor> Predictor::OnFollowers(TableClient& client, uint64_t version,
                                                 const Interrupt& interrupt,
                                                 LoadModule load_module) {
  PS_ASSIGN_OR_RETURN(
      const Servers::Replies replies,
      client.servers().ReadAll(TableRequest(proto::DescribeT{.version = version}), interrupt));
  if (replies[0].card.empty()) return NoModelIn("the followers' version");
  std::vector<TableSpec> tables;
  for (const auto& table : replies[0].tables) {
    PS_ASSIGN_OR_RETURN(tables.emplace_back(), DecodeSpec(table->spec.get()));
  }
  const auto pull = [&client, version](const TableSpec& table, std::span<const Key> keys,
                                       std::span<float> weights, const Interrupt& waiting) {
    return client.Pull(TableKeys(table, keys), OnMissing::kZeros, weights, waiting, version);
  };
  return Make(Buffer::CopyOf<uint8_t>(replies[0].card), tables, pull, std::move(load_module),
              interrupt);
}

absl::StatusOr<std::vector<double>> Predictor::Outputs(Samples& samples, int threads,
                                                       const Interrupt& interrupt,
                                                       uint64_t first_number,
                                                       IdCounts* counts) const {
  card_.Scale(samples);
  card_.scaler.Clip(samples.dense);
  PS_ASSIGN_OR_RETURN(std::unique_ptr<Scratch> scratch, pool_->Take(*this, threads));
  const absl::Cleanup give_back = [&] { pool_->Return(std::move(scratch), threads); };
  auto& [model, rows] = *scratch;
  std::vector<double> outputs(card_.spec.label_count() * samples.size());
  std::vector<SampleRef> order;
  for (size_t first = 0; first < samples.size(); first += order.size()) {
    order.clear();
    for (uint32_t row = first; row < samples.size() && order.size() < kScoringBatchSize; ++row)
      order.push_back({0, row});
    const Batch batch = Batch::Gather(inputs_, {&samples, 1}, order);
    rows[ModelLayout::kSparse].resize(batch.keys.size() * sparse_.dim);
    PS_RETURN_IF_ERROR(pull_(sparse_, batch.keys, rows[ModelLayout::kSparse], interrupt));
    if (counts != nullptr)
      CountIds(batch, inputs_.slots.size(), rows[ModelLayout::kSparse], *counts);
    PS_RETURN_IF_ERROR(model->Forward(batch, rows));
    const std::span<const float> raw = model->outputs();
    const double correction = card_.output_correction();
    for (size_t i = 0; i < raw.size(); ++i) {
      const size_t row = first + i % batch.size();
      if (!std::isfinite(raw[i])) {
        return Invalid("sample ", first_number + row,
                       " gives an output that is not finite. Has it a very large weight?");
      }
      outputs[i / batch.size() * samples.size() + row] =
          card_.label_scaler.RestoreOutput(raw[i]) + correction;
    }
  }
  return outputs;
}

absl::StatusOr<std::vector<double>> Predictor::Score(Samples& samples, int threads,
                                                     const Interrupt& interrupt,
                                                     uint64_t first_number,
                                                     IdCounts* counts) const {
  PS_ASSIGN_OR_RETURN(std::vector<double> scores,
                      Outputs(samples, threads, interrupt, first_number, counts));
  for (double& score : scores) score = parashard::Score(card_.spec.loss, score);
  return scores;
}

absl::Status Predictor::ScoreFile(const DataFile& file, const ReadOptions& read, int threads,
                                  const Cancellation& cancellation, Emit emit) const {
  uint64_t scored = 0;
  return ReadForModel(card_, file, WithoutLabels(card_, read), /*max_bad_rows=*/0, cancellation,
                      [&](ParsedChunk& parsed) -> absl::Status {
                        if (parsed.bad_row_count > 0) return Invalid(parsed.bad_rows[0]);
                        PS_ASSIGN_OR_RETURN(
                            const std::vector<double> scores,
                            At(file.path, Score(parsed.samples, threads, nullptr, scored + 1)));
                        scored += parsed.samples.size();
                        return emit(parsed.samples, scores);
                      });
}

}  // namespace parashard
