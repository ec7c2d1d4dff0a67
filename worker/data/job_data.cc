#include "worker/data/job_data.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <csignal>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/concurrency/thread_pool.h"
#include "common/flat.h"
#include "common/os/signals.h"
#include "common/text.h"
#include "dataset/chunk_stream.h"
#include "dataset/features/column_inference.h"
#include "dataset/global_shuffle.h"
#include "dataset/schema/schema_codec.h"
#include "dataset/survey/slot_survey.h"
#include "worker/context/gather.h"
#include "worker/data/data_checks.h"
#include "worker/data/scaling.h"
#include "worker/data/spelling_agreement.h"
#include "worker/data/windows.h"

namespace parashard {
namespace {

// The sum of a hash of each sample. Checkpoints hold it, so it must not change.
uint64_t DigestOf(const Samples& block) {
  const size_t columns = block.size() == 0 ? 0 : block.dense.size() / block.size();
  uint64_t sum = 0;
  for (size_t row = 0; row < block.size(); ++row) {
    uint64_t hash = 0;
    const auto add = [&](uint64_t word) { hash = (std::rotl(hash, 23) ^ word) * kGoldenRatio; };
    const auto add_float = [&](float value) { add(std::bit_cast<uint32_t>(value)); };
    add_float(block.labels[row]);
    add_float(block.weights[row]);
    for (size_t column = 0; column < columns; ++column)
      add_float(block.dense[row * columns + column]);
    for (size_t cell = row * block.slot_count; cell < (row + 1) * block.slot_count; ++cell) {
      add(block.offsets[cell + 1] - block.offsets[cell]);
      for (size_t i = block.offsets[cell]; i < block.offsets[cell + 1]; ++i) {
        add(block.ids[i]);
        add_float(block.id_weight(i));
      }
    }
    sum += Mix(hash);
  }
  return sum;
}

}  // namespace

JobData::JobData(TrainerContext& team, std::optional<ModelCard>& card, std::vector<DataFile> files,
                 Use use, std::string name)
    : team_(team),
      card_(card),
      files_(std::move(files)),
      use_(use),
      name_(std::move(name)),
      read_(team.job.read) {}

absl::StatusOr<std::unique_ptr<JobData>> JobData::Open(TrainerContext& team,
                                                       std::optional<ModelCard>& card,
                                                       std::vector<DataFile> files, Use use,
                                                       std::string name, uint64_t window_bytes) {
  std::unique_ptr<JobData> data(new JobData(team, card, std::move(files), use, std::move(name)));
  data->read_.format.is_test = use == Use::kTesting;
  if (card && (use != Use::kTraining || data->read_.lacks_slots())) {
    data->read_ = data->read_.Expecting(card->schema);
  } else if (card) {
    FollowSchema(card->schema, data->read_.format);
  }
  PS_RETURN_IF_ERROR(AgreeOnSpelling(team, card, data->files_, data->name_, data->read_));
  if (data->read_.lacks_slots()) PS_RETURN_IF_ERROR(data->FindSlots());
  data->window_bytes_ = team.job.window_bytes > 0 ? team.job.window_bytes : window_bytes;
  if (data->window_bytes_ == 0) {
    PS_ASSIGN_OR_RETURN(data->room_, AgreeOnDataRoom(team.membership));
  }
  data->Restart();
  return data;
}

std::vector<FileShare> JobData::SharesOf(uint32_t rank) const {
  // A pipe command runs once for each file, and need not give the same lines twice.
  return ShareFiles(files_, rank, team_.role().trainer_count, !read_.has_pipe());
}

absl::Status JobData::FindSlots() {
  team_.times.Begin(Activity::kLoading);
  PS_ASSIGN_OR_RETURN(const SlotCounts own, SurveySlots(SharesOf(team_.role().rank), read_,
                                                        team_.threads, team_.cancellation));
  PS_ASSIGN_OR_RETURN(const auto texts,
                      team_.membership.Gather("find the slots of " + name_, own.ToText()));
  SlotCounts all;
  for (const std::string& text : texts) all.Merge(SlotCounts::FromText(text));
  read_.format.slots = all.Declarations();
  return absl::OkStatus();
}

void JobData::Restart() {
  const LoadOptions options{.read = read_,
                            .max_bad_rows = team_.job.max_bad_rows,
                            .threads = team_.threads,
                            .most_bytes = room_};
  reader_ = std::make_unique<WindowReader>(SharesOf(team_.role().rank), options, window_bytes_);
  portions_ = 0;
  tally_ = {};
  labels_ = {};
}

bool JobData::MayRestart() const {
  return std::ranges::all_of(SharesOf(team_.role().rank), CanBeReadAgain, &FileShare::file);
}

// If any trainer's share proves too large to be read at once, all start again with windows.
absl::StatusOr<WindowReader::Window> JobData::Read(bool may_stop) {
  absl::StatusOr<WindowReader::Window> window = reader_->Next([&] {
    PS_RETURN_IF_ERROR(team_.interrupt());
    return may_stop ? team_.termination.request().status() : absl::OkStatus();
  });
  struct Outcome {
    bool is_stopped, is_too_large;
  };
  const Outcome own{window.status() == StoppedBy(SIGTERM), window.status() == TooLargeToLoad()};
  if (!own.is_stopped && !own.is_too_large) PS_RETURN_IF_ERROR(window.status());
  PS_RETURN_IF_ERROR(team_.interrupt());
  PS_ASSIGN_OR_RETURN(const auto all, GatherFigures(team_.membership, "load " + name_, own));
  if (std::ranges::any_of(all, &Outcome::is_stopped)) return StoppedBy(SIGTERM);
  if (std::ranges::none_of(all, &Outcome::is_too_large)) return window;
  window = TooLargeToLoad();  // Frees the samples of a trainer whose own share did fit.
  if (!MayRestart()) {
    return Refused(name_, " needs more than ", FormatBytes(room_),
                   " of memory on a trainer, and can be read only once. Set data.window.");
  }
  window_bytes_ = WindowIn(room_);
  if (team_.is_first()) {
    team_.runtime.log(absl::StrCat(name_, " needs more than ", FormatBytes(room_),
                                   " of memory on a trainer, so it is read in windows of ",
                                   FormatBytes(window_bytes_)));
  }
  Restart();
  return reader_->Next(team_.interrupt);
}

// Gives whether a new model's first samples call for other columns. They are then read again.
absl::StatusOr<bool> JobData::Infer(const Schema& schema, const Dataset& own) {
  const JobConfig& job = team_.job;
  // A table that comes without a model's card has its ids as keys.
  if (card_ || !job.checkpoint.init_from.empty() || std::exchange(has_inferred_, true))
    return false;
  std::vector<SlotEvidence> slots(schema.slots.size());
  for (const size_t slot : own.slots_of_amounts) slots[slot].has_amounts = true;
  uint64_t left = kSamplesToInferFrom / team_.role().trainer_count;
  for (const Samples& block : own.blocks) {
    ObserveIds(block, left, slots);
    left -= std::min(left, block.size());
  }
  PS_ASSIGN_OR_RETURN(
      const auto all,
      GatherValues<SlotEvidence>(team_.membership, "infer the columns of " + name_, slots));
  const std::optional<Schema> inferred = InferColumns(read_.format, schema, all);
  if (!inferred) return false;
  const std::string description = DescribeInference(schema, *inferred);
  if (!MayRestart()) {
    return Refused(name_, " can be read only once, so data.dense and data.column must say how. ",
                   "In a file that can be read again, ", description);
  }
  if (team_.is_first()) team_.runtime.log(description);
  FollowSchema(*inferred, read_.format);
  Restart();
  return true;
}

// A user who asks for windows, or for no shuffle, has chosen the files' order.
absl::Status JobData::CheckMixed(const Dataset& own) {
  const JobConfig& job = team_.job;
  if (window_bytes_ == job.window_bytes || job.shuffle == Shuffle::kNone || use_ == Use::kTesting)
    return absl::OkStatus();
  PS_ASSIGN_OR_RETURN(const LabelMoments moments, MeasureLabelsOf(team_.membership, own.blocks));
  if (AreFarApart(job.model.loss, labels_, moments)) {
    return Refused(name_,
                   " is too large to shuffle in memory, and seems sorted by label: the mean ",
                   "is ", moments.mean, " in window ", portions_ + 1, ", and ", labels_.mean,
                   " before it. Shuffle its rows, or set data.window to train in this order.");
  }
  labels_.Merge(moments);
  return absl::OkStatus();
}

absl::Status JobData::Try() {
  team_.times.Begin(Activity::kLoading);
  if (window_bytes_ > 0) return std::exchange(reader_, nullptr)->Next(team_.interrupt).status();
  PS_RETURN_IF_ERROR(Next().status());
  reader_.reset();
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<Portion>> JobData::Next(bool may_stop) {
  if (whole_) return whole_;
  if (!reader_) {
    is_rereading_ = portions_ > 0;
    Restart();
  }
  team_.times.Begin(Activity::kLoading);
  PS_ASSIGN_OR_RETURN(WindowReader::Window window, Read(may_stop));
  auto portion =
      std::make_shared<Portion>(Portion{.own = std::move(window.data), .is_last = window.is_last});
  Dataset& own = portion->own;
  PS_ASSIGN_OR_RETURN(const std::optional<Schema> schema, AgreeOnSchema(own));
  PS_ASSIGN_OR_RETURN(const bool has_restarted, schema ? Infer(*schema, own) : false);
  if (has_restarted) {
    portion.reset();
    return Next(may_stop);
  }
  for (const std::string& row : own.first_bad_rows) {
    if (!is_rereading_) team_.runtime.log("skipped " + row);
  }
  PS_RETURN_IF_ERROR(Count(*portion));
  if (portion->largest_share > 0) {
    PS_RETURN_IF_ERROR(SettleDecimal(team_, own.blocks, name_, read_, card_));
    PS_RETURN_IF_ERROR(Describe(*schema, *portion));
    PS_RETURN_IF_ERROR(CheckLabels(own));
    PS_RETURN_IF_ERROR(CheckMixed(own));
    if (inspect_) inspect_(own);
    ThreadPool(team_.threads).ParallelFor(own.blocks.size(), [&](size_t block) {
      card_->Scale(own.blocks[block]);
    });
  }
  if (portion->is_last) reader_.reset();
  if (portion->is_last && use_ == Use::kTraining && tally_.samples > 0) {
    PS_RETURN_IF_ERROR(At(name_, CheckHasPositives(team_.job, tally_.positives)));
    PS_RETURN_IF_ERROR(At(name_, CheckHasBothLabels(team_.job, tally_.positives, tally_.samples)));
  }
  if (portions_++ == 0 && portion->is_last) whole_ = portion;
  return portion;
}

// A trainer with no data learns the schema here.
absl::StatusOr<std::optional<Schema>> JobData::AgreeOnSchema(const Dataset& own) {
  const Buffer packed = own.schema ? Pack(EncodeSchema(*own.schema)) : Buffer();
  PS_ASSIGN_OR_RETURN(const auto all, team_.membership.Gather("load " + name_, packed.view()));
  const auto first_file_of = [&](uint32_t rank) {
    const std::vector<FileShare> shares = SharesOf(rank);
    return shares.empty() ? "no file" : shares[0].file.path + (shares.size() > 1 ? ", ..." : "");
  };
  std::optional<Schema> agreed;
  size_t first = 0;
  for (size_t rank = 0; rank < all.size(); ++rank) {
    if (all[rank].empty()) continue;
    PS_ASSIGN_OR_RETURN(const auto encoded,
                        Unpack<proto::FeatureSchemaT>(Buffer::CopyOf(all[rank]), "a schema"));
    const Schema schema = DecodeSchema(encoded);
    if (!agreed) {
      agreed = schema;
      first = rank;
    } else if (const auto difference = schema.DifferenceFrom(*agreed)) {
      return Invalid("the data of trainer ", rank, " (", first_file_of(rank),
                     "), unlike that of trainer ", first, " (", first_file_of(first), "), ",
                     *difference, ". To use only some columns, list them in data.sparse.");
    }
  }
  return agreed;
}

absl::Status JobData::Count(Portion& portion) {
  struct Share {
    uint64_t samples, ids, positives, bad_rows, digest, has_more;
  };
  const Dataset& data = portion.own;
  std::atomic<uint64_t> digest = 0;
  std::atomic<uint64_t> ids = 0;
  std::atomic<uint64_t> positives = 0;
  ThreadPool(team_.threads).ParallelFor(data.blocks.size(), [&](size_t block) {
    if (use_ == Use::kTraining && window_bytes_ == 0) digest += DigestOf(data.blocks[block]);
    ids += data.blocks[block].ids.size();
    positives += std::ranges::count(data.blocks[block].labels, 1.0F);
  });
  const Share own{data.size(),        ids,    positives,
                  data.bad_row_count, digest, portion.is_last ? 0U : 1U};
  PS_ASSIGN_OR_RETURN(const std::vector<Share> all,
                      GatherFigures(team_.membership, "count " + name_, own));
  for (const Share& share : all) {
    portion.largest_share = std::max(portion.largest_share, share.samples);
    portion.samples += share.samples;
    portion.ids += share.ids;
    portion.digest += share.digest;
    portion.is_last &= share.has_more == 0;
    tally_.samples += share.samples;
    tally_.positives += share.positives;
    tally_.bad_rows += share.bad_rows;
    tally_.idle_trainers += portions_ == 0 && share.samples == 0 ? 1 : 0;
  }
  return CheckBadRowCount(team_.job, tally_.bad_rows);
}

// Of the first portion. If its labels are all alike, as in files sorted by label, they say nothing
// of the rest, so all the data is read for them.
absl::StatusOr<LabelMoments> JobData::MeasureLabels(const Portion& first) {
  PS_ASSIGN_OR_RETURN(const LabelMoments all, MeasureLabelsOf(team_.membership, first.own.blocks));
  if (all.varies() || first.is_last) return all;
  if (!MayRestart()) return MeasureLabelsOf(team_.membership, first.own.blocks);
  LabelMoments own;
  // On one thread, as the order of the chunks decides how the sums are rounded.
  ChunkStream chunks(SharesOf(team_.role().rank), {read_, team_.job.max_bad_rows, /*threads=*/1});
  while (true) {
    PS_RETURN_IF_ERROR(team_.interrupt());
    PS_ASSIGN_OR_RETURN(const std::optional<ParsedChunk> chunk, chunks.Next(team_.interrupt));
    if (!chunk) break;
    own.Add(chunk->samples);
  }
  return MergeLabelMoments(team_.membership, own);
}

// Makes the card, or checks the data against it.
absl::Status JobData::Describe(const Schema& schema, const Portion& portion) {
  if (card_) {
    if (const std::optional<std::string> difference = schema.DifferenceFrom(card_->schema))
      return Invalid(name_, ", unlike that of the model to start from, ", *difference);
    if (use_ == Use::kTesting || is_rereading_ || !card_->weight_scaler) return absl::OkStatus();
    return ExtendWeightScaler(team_.membership, portion.own.blocks, *card_->weight_scaler);
  }
  const Dataset& own = portion.own;
  ModelCard card{.spec = team_.job.model, .schema = schema, .spelling = read_.format.spelling};
  PS_ASSIGN_OR_RETURN(card.scaler,
                      FitDenseScaler(team_.membership, own.blocks, schema.dense.size()));
  PS_ASSIGN_OR_RETURN(card.weight_scaler, FitWeightScaler(team_.membership, own.blocks));
  PS_ASSIGN_OR_RETURN(const LabelMoments labels, MeasureLabels(portion));
  PS_ASSIGN_OR_RETURN(card.label_scaler,
                      FitLabelScaler(team_.membership, own.blocks, card, labels));
  if (labels.count > 0) card.sample_weight_unit = std::min(labels.weight / labels.count, 1.0);
  card.initial_bias = BiasOfMean(card.spec.loss, labels);
  card.initial_range = ModelLayout::FitInitialRange(
      card.spec.loss, static_cast<double>(portion.ids) / portion.samples + schema.dense.size());
  card_ = std::move(card);
  if (team_.is_first() && !own.blocks.empty()) {
    if (const auto note = NoteSharedIds(schema, own.blocks[0])) team_.runtime.log(*note);
  }
  return absl::OkStatus();
}

absl::Status JobData::CheckLabels(const Dataset& own) {
  if (team_.job.read.format.positive.empty() || team_.job.model.loss != Loss::kLogistic)
    return absl::OkStatus();
  const std::string_view between("\0", 1);
  OtherLabels found;
  for (const Samples& block : own.blocks) {
    if (found.size() < Samples::kMostOtherLabels)
      found.insert(block.other_labels.begin(), block.other_labels.end());
  }
  PS_ASSIGN_OR_RETURN(const auto lists, team_.membership.Gather("list the labels of " + name_,
                                                                absl::StrJoin(found, between)));
  for (const std::string& list : lists)
    found.merge(OtherLabels(absl::StrSplit(list, between, absl::SkipEmpty())));

  OtherLabels& known = card_->other_labels;
  if (use_ != Use::kTraining && !known.empty())
    return CheckOtherLabels(team_.job, known, name_, found);
  const size_t before = known.size();
  if (before < Samples::kMostOtherLabels) known.merge(found);
  if (known.size() > std::max<size_t>(before, 1) && team_.is_first())
    team_.runtime.log(DescribeOtherLabels(team_.job, known));
  return absl::OkStatus();
}

Batching JobData::BatchingOf(const Portion& portion) const {
  const JobConfig& job = team_.job;
  const Shares shares{portion.own.size(), portion.largest_share, portion.samples};
  if (job.batch_size) return Batching::OfBatchSize(shares, *job.batch_size);
  const uint32_t trainers = team_.role().trainer_count;
  const uint64_t step_size = FitStepSize(tally_.samples, is_whole() && !job.online, trainers);
  return Batching::OfStepSize(shares, step_size);
}

absl::StatusOr<BatchPlan> JobData::Arrange(const std::shared_ptr<Portion>& portion, uint64_t round,
                                           bool as_in_format_1) {
  const JobConfig& job = team_.job;
  const auto common_seed = [&](uint64_t use) {
    return Mix(Mix(job.seed) + use + ((portions_ - 1) << 32));
  };
  const auto seed_for = [&](uint64_t use) { return Mix(common_seed(use) + team_.role().rank); };
  team_.times.Begin(Activity::kLoading);
  if (!std::exchange(portion->is_in_ranges, true))
    PS_RETURN_IF_ERROR(WidenRanges(team_.membership, portion->own.blocks, card_->scaler));
  if (job.shuffle == Shuffle::kGlobal && team_.role().trainer_count > 1 &&
      !std::exchange(portion->is_dealt, true)) {
    PS_ASSIGN_OR_RETURN(World * world, team_.Collectives());
    const Samples empty(card_->schema.dense.size(), card_->schema.slots.size());
    // The only portion is dealt once, and must be dealt alike if the job resumes in a later round.
    PS_RETURN_IF_ERROR(ShuffleAmong(world->all(), portion->own.blocks, empty,
                                    ~seed_for(is_whole() ? 0 : round), team_.interrupt));
    PS_ASSIGN_OR_RETURN(const auto sizes,
                        GatherFigures(team_.membership, "shuffle " + name_, portion->own.size()));
    portion->largest_share = std::ranges::max(sizes);
  }
  const Dataset& own = portion->own;
  const auto owner =
      std::make_shared<std::pair<std::shared_ptr<Portion>, std::vector<SampleRef>>>();
  owner->first = portion;
  if (job.shuffle == Shuffle::kNone) {
    owner->second = own.Order(std::nullopt);
  } else if (own.origins.empty() || portion->is_dealt || as_in_format_1) {
    owner->second = own.Order(seed_for(round));
  } else {
    owner->second = own.HashedOrder(common_seed(round));
  }
  Batching batching = BatchingOf(*portion);
  if (as_in_format_1) {
    const BatchSize full{job.batch_size.value_or(kFormat1BatchSize)};
    batching = {full, full.StepsFor(portion->largest_share)};
  }
  return BatchPlan{owner, own.blocks, owner->second, batching.own, 0, batching.steps};
}

}  // namespace parashard
