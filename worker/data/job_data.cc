#include "worker/data/job_data.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "common/concurrency/thread_pool.h"
#include "common/hash.h"
#include "common/os/signals.h"
#include "common/text.h"
#include "dataset/chunk_stream.h"
#include "dataset/features/column_inference.h"
#include "dataset/format/columns.h"
#include "dataset/global_shuffle.h"
#include "model/revision.h"
#include "worker/context/gather.h"
#include "worker/data/column_changes.h"
#include "worker/data/data_checks.h"
#include "worker/data/scaling.h"
#include "worker/data/schema_agreement.h"
#include "worker/data/spelling_agreement.h"
#include "worker/data/windows.h"

namespace parashard {

JobData::JobData(TrainerContext& context, std::optional<ModelCard>& card,
                 std::vector<DataFile> files, Use use, std::string name)
    : context_(context),
      card_(card),
      files_(std::move(files)),
      use_(use),
      name_(std::move(name)),
      read_(context.job.read) {}

absl::StatusOr<std::unique_ptr<JobData>> JobData::Open(TrainerContext& context,
                                                       std::optional<ModelCard>& card,
                                                       std::vector<DataFile> files, Use use,
                                                       std::string name, const Layout& layout) {
  std::unique_ptr<JobData> data(new JobData(context, card, std::move(files), use, std::move(name)));
  data->read_.format.is_test = use == Use::kTesting || use == Use::kValidating;
  if (card && use == Use::kRevising) {
    data->read_ = ReadOptionsToRevise(context.job, *card);
  } else if (card && (use != Use::kTraining || data->read_.lacks_slots())) {
    data->read_ = data->read_.Expecting(card->schema);
  } else if (card) {
    FollowSchema(card->schema, data->read_.format);
  }
  PS_RETURN_IF_ERROR(AgreeOnSpelling(context, card, data->files_, data->name_, data->read_));
  PS_RETURN_IF_ERROR(data->Assign(layout));
  if (data->read_.lacks_slots())
    PS_RETURN_IF_ERROR(AgreeOnSlots(context, data->OwnFiles(), data->name_, data->read_));
  data->Restart();
  return data;
}

std::unique_ptr<JobData> JobData::Sibling(Use use, std::string name) const {
  std::unique_ptr<JobData> data(new JobData(context_, card_, files_, use, std::move(name)));
  data->read_ = read_;
  data->window_bytes_ = window_bytes_;
  data->share_count_ = share_count_;
  data->slices_ = slices_;
  data->memory_budget_ = memory_budget_;
  return data;
}

std::unique_ptr<JobData> JobData::Copy() const {
  std::unique_ptr<JobData> copy = Sibling(use_, name_);
  if (is_whole()) copy->whole_ = std::make_shared<DataWindow>(*whole_);
  copy->totals_ = totals_;
  return copy;
}

absl::StatusOr<uint64_t> JobData::CountIfSmall() const {
  if (is_whole() || totals_.samples > kMostSmallSamples) return totals_.samples;
  const std::unique_ptr<JobData> copy = Copy();
  while (true) {
    PS_ASSIGN_OR_RETURN(const auto window, copy->Next());
    if (window->is_last || copy->totals_.samples > kMostSmallSamples) return copy->totals_.samples;
  }
}

absl::Status JobData::Hold(DataWindow window, const DataTotals& source, uint64_t digest) {
  totals_ = {};
  PS_RETURN_IF_ERROR(CountWindow(context_, name_, /*has_digests=*/false, window, totals_));
  totals_.order_digest = source.order_digest;
  window.digest = digest;
  whole_ = std::make_shared<DataWindow>(std::move(window));
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<JobData>> JobData::SplitOff(double share) {
  std::unique_ptr<JobData> held_out = Sibling(Use::kValidating, "the validation data");
  if (is_whole()) {
    const DataTotals all = totals_;
    const uint64_t digest = whole_->digest;
    PS_RETURN_IF_ERROR(held_out->Hold(whole_->SplitOff(share, context_.threads), all, digest));
    PS_RETURN_IF_ERROR(Hold(std::move(*whole_), all, digest));
    return held_out;
  }
  if (!MayRestart())
    return Invalid(
        "data.validation: streamed data can be read only once. Validate on regular files.");
  held_out->read_.split = {share, /*takes_held_out=*/true};
  held_out->read_.format.is_test = true;
  // A copy must not report the bad rows again.
  held_out->is_rereading_ = !readers_;
  PS_RETURN_IF_ERROR(held_out->Assign({window_bytes_}));
  held_out->Restart();
  read_.split = {share};
  is_rereading_ = held_out->is_rereading_;
  Restart();
  return held_out;
}

absl::Status JobData::Assign(const Layout& layout) {
  const Role& role = context_.role();
  window_bytes_ = context_.job.window_bytes > 0 ? context_.job.window_bytes : layout.window_bytes;
  PS_ASSIGN_OR_RETURN(memory_budget_, AgreeOnDataBudget(context_.membership));
  share_count_ = layout.share_count > 0 ? layout.share_count : role.trainer_count;
  slices_ = {{role.rank}};
  if (layout.share_count > 0) {
    // Two runs of a pipe command need not give the same lines, so each share has one reader.
    const uint32_t most = layout.max_shares > 0 ? layout.max_shares : kBudgetsForShares;
    slices_ = AssignShares(share_count_, context_.takeover.speeds, role.rank,
                           read_.has_pipe() ? 0 : most);
  }
  if (layout.max_shares == 0) {
    max_share_bytes_ =
        memory_budget_ / std::max<size_t>(slices_.size(), kBudgetsForShares) * kBudgetsForShares;
  }
  return absl::OkStatus();
}

std::vector<FileShare> JobData::FilesOf(uint32_t share) const {
  // A pipe command runs once for each file, and need not give the same lines twice.
  return ShareFiles(files_, share, share_count_, !read_.has_pipe());
}

std::vector<FileShare> JobData::OwnFiles() const {
  std::vector<FileShare> own;
  for (const ShareSlice& slice : slices_)
    std::ranges::move(FilesOf(slice.share), std::back_inserter(own));
  return own;
}

uint32_t JobData::CountSharesThatFit(const DataWindow& window) const {
  // While one window is trained on, the next is read.
  const uint64_t bytes = is_whole() ? window.largest_bytes : 2 * window_bytes_;
  return std::clamp<uint64_t>(memory_budget_ / std::max<uint64_t>(bytes / kBudgetsForShares, 1), 1,
                              Role::kMaxTrainers);
}

void JobData::Restart() {
  const LoadOptions options{.read = read_,
                            .max_bad_rows = context_.job.max_bad_rows,
                            .threads = context_.threads,
                            .max_bytes = max_share_bytes_,
                            .adds_buckets = card_ ? !card_->transforms.buckets.empty()
                                                  : context_.job.transforms.has_default_buckets};
  readers_.emplace();
  for (const ShareSlice& slice : slices_)
    readers_->emplace_back(FilesOf(slice.share), options, window_bytes_);
  totals_ = {};
  labels_ = {};
}

bool JobData::MayRestart() const {
  return std::ranges::all_of(OwnFiles(), CanBeReadAgain, &FileShare::file);
}

absl::StatusOr<DataWindow> JobData::ReadParts(const Interrupt& interrupt) {
  DataWindow window;
  for (size_t part = 0; part < slices_.size(); ++part) {
    PS_ASSIGN_OR_RETURN(WindowReader::Window read, (*readers_)[part].Next(interrupt));
    PS_RETURN_IF_ERROR(At(name_, window.Add(slices_[part], std::move(read.data), read.is_last)));
  }
  return window;
}

// If any trainer's share proves too large to be read at once, all start again with windows.
absl::StatusOr<DataWindow> JobData::Read(bool may_stop) {
  absl::StatusOr<DataWindow> loaded = ReadParts([&] {
    PS_RETURN_IF_ERROR(context_.interrupt());
    return may_stop ? context_.termination.request().status() : absl::OkStatus();
  });
  struct ReadResult {
    bool is_stopped, is_too_large;
  };
  const ReadResult own{IsStoppedBy(loaded.status(), SIGTERM), IsTooLargeToLoad(loaded.status())};
  if (!own.is_stopped && !own.is_too_large) PS_RETURN_IF_ERROR(loaded.status());
  PS_RETURN_IF_ERROR(context_.interrupt());
  PS_ASSIGN_OR_RETURN(const auto all, GatherOne(context_.membership, "load " + name_, own));
  if (std::ranges::any_of(all, &ReadResult::is_stopped)) return StoppedBy(SIGTERM);
  if (std::ranges::none_of(all, &ReadResult::is_too_large)) return loaded;
  loaded = TooLargeToLoad();  // Frees the samples of a trainer whose own share did fit.
  if (!MayRestart()) {
    return Refused(name_, " needs more than ", FormatBytes(memory_budget_),
                   " of memory on a trainer, and can be read only once. Set data.window.");
  }
  window_bytes_ = WindowBytesFor(memory_budget_);
  if (context_.is_trainer_0()) {
    context_.runtime.log(absl::StrCat(name_, " needs more than ", FormatBytes(memory_budget_),
                                      " of memory on a trainer, so it is read in windows of ",
                                      FormatBytes(window_bytes_)));
  }
  Restart();
  return ReadParts(context_.interrupt);
}

// Returns whether a new model's first samples call for another schema. Reading then starts again.
absl::StatusOr<bool> JobData::InferSchema(const Schema& schema, const Dataset& own) {
  const JobConfig& job = context_.job;
  // An imported table has no card, and its keys are the ids as they stand.
  if (card_ || !job.checkpoint.init_from.empty() || std::exchange(has_inferred_, true))
    return false;
  PS_ASSIGN_OR_RETURN(const std::optional<Schema> inferred,
                      AgreeOnInference(context_.membership, own, name_, read_, schema));
  if (!inferred) return false;
  const std::string description = DescribeInference(schema, *inferred);
  if (!MayRestart()) {
    return Refused(name_, " can be read only once, so data.dense and data.column must say how. ",
                   "In a file that can be read again, ", description);
  }
  if (context_.is_trainer_0()) context_.runtime.log(description);
  FollowSchema(*inferred, read_.format);
  Restart();
  return true;
}

// A user who asks for windows, or for no shuffle, has chosen the files' order.
absl::Status JobData::CheckMixed(const Dataset& own) {
  const JobConfig& job = context_.job;
  if (window_bytes_ == job.window_bytes || job.shuffle == Shuffle::kNone || read_.format.is_test)
    return absl::OkStatus();
  PS_ASSIGN_OR_RETURN(const LabelMoments moments, MeasureLabelsOf(context_.membership, own.blocks));
  if (AreFarApart(job.model.loss, labels_, moments)) {
    return Refused(name_,
                   " is too large to shuffle in memory, and seems sorted by label: the mean ",
                   "is ", moments.mean, " in window ", totals_.windows, ", and ", labels_.mean,
                   " before it. Shuffle its rows, or set data.window to train in this order.");
  }
  labels_.Merge(moments);
  return absl::OkStatus();
}

absl::Status JobData::Probe() {
  if (is_whole()) return absl::OkStatus();
  context_.times.Begin(Activity::kLoading);
  PS_RETURN_IF_ERROR(window_bytes_ > 0 ? ReadParts(context_.interrupt).status() : Next().status());
  readers_.reset();
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<DataWindow>> JobData::Next(bool may_stop) {
  if (whole_) return whole_;
  if (!readers_) {
    is_rereading_ = totals_.windows > 0;
    Restart();
  }
  context_.times.Begin(Activity::kLoading);
  PS_ASSIGN_OR_RETURN(DataWindow loaded, Read(may_stop));
  auto window = std::make_shared<DataWindow>(std::move(loaded));
  Dataset& own = window->own;
  const auto files_of = [&](uint32_t rank) { return FilesOf(rank % share_count_); };
  PS_ASSIGN_OR_RETURN(const std::optional<Schema> schema,
                      AgreeOnSchema(context_.membership, own, name_, files_of));
  PS_ASSIGN_OR_RETURN(const bool has_restarted, schema ? InferSchema(*schema, own) : false);
  if (has_restarted) {
    window.reset();
    return Next(may_stop);
  }
  for (const std::string& row : own.first_bad_rows) {
    if (!is_rereading_) context_.runtime.log("skipped " + row);
  }
  const bool has_digests = (is_for_training() || use_ == Use::kValidating) && !context_.job.online;
  PS_RETURN_IF_ERROR(CountWindow(context_, name_, has_digests, *window, totals_));
  // Which samples a window has depends on the number of trainers.
  if (window_bytes_ > 0) window->digest = 0;
  if (window->largest_share > 0) {
    PS_RETURN_IF_ERROR(SettleDecimal(context_, own.blocks, name_, read_, card_));
    PS_RETURN_IF_ERROR(MakeOrCheckCard(*schema, *window));
    const bool is_from_training = is_for_training() || read_.split.takes_held_out;
    PS_RETURN_IF_ERROR(
        AgreeOnOtherLabels(context_, own.blocks, name_, is_from_training, card_->other_labels));
    PS_RETURN_IF_ERROR(CheckMixed(own));
    if (inspect_) inspect_(own);
    ThreadPool(context_.threads).ParallelFor(own.blocks.size(), [&](size_t block) {
      card_->Scale(own.blocks[block]);
    });
  }
  if (window->is_last) readers_.reset();
  if (window->is_last && is_for_training() && totals_.samples > 0) {
    PS_RETURN_IF_ERROR(At(name_, CheckHasPositives(context_.job, totals_.positives)));
    PS_RETURN_IF_ERROR(
        At(name_, CheckHasBothLabels(context_.job, totals_.positives, totals_.samples)));
  }
  if (totals_.windows == 1 && window->is_last) whole_ = window;
  return window;
}

// Measures the first window's labels. If they are all alike, as in files sorted by label, they say
// nothing of the rest, so all of the data is scanned.
absl::StatusOr<LabelMoments> JobData::MeasureLabels(const DataWindow& first) {
  PS_ASSIGN_OR_RETURN(const LabelMoments all,
                      MeasureLabelsOf(context_.membership, first.own.blocks));
  if (all.varies() || first.is_last) return all;
  if (!MayRestart()) return MeasureLabelsOf(context_.membership, first.own.blocks);
  LabelMoments own;
  // On one thread, as the order of the chunks decides how the sums are rounded.
  ChunkStream chunks(OwnFiles(), {read_, context_.job.max_bad_rows, /*threads=*/1});
  while (true) {
    PS_RETURN_IF_ERROR(context_.interrupt());
    PS_ASSIGN_OR_RETURN(const std::optional<ParsedChunk> chunk, chunks.Next(context_.interrupt));
    if (!chunk) break;
    own.Add(chunk->samples);
  }
  return MergeLabelMoments(context_.membership, own);
}

absl::StatusOr<ModelCard> JobData::FitNewCard(const Schema& schema, const DataWindow& window) {
  const JobConfig& job = context_.job;
  ModelCard card{.spec = job.model, .schema = schema, .spelling = read_.format.spelling};
  PS_ASSIGN_OR_RETURN(const LabelMoments labels, MeasureLabels(window));
  PS_RETURN_IF_ERROR(FitCard(context_.membership, window, labels, job.transforms, card));
  return card;
}

absl::Status JobData::CheckOrReviseCard(const Schema& schema, const DataWindow& window) {
  constexpr char kUnlike[] = ", unlike that of the model to start from, ";
  const TransformSettings& settings = context_.job.transforms;
  const std::optional<std::string> difference = schema.DifferenceFrom(card_->schema);
  if (!difference && (!is_for_training() || card_->transforms.Follows(settings)))
    return absl::OkStatus();
  if (use_ != Use::kRevising) {
    if (difference) return Invalid(name_, kUnlike, *difference);
    return Invalid(
        "cannot resume: the job has other buckets or crosses than its model. Undo that, "
        "or start a new job from the model, with checkpoint.init_from.");
  }
  PS_ASSIGN_OR_RETURN(const ModelCard fitted, FitNewCard(schema, window));
  absl::StatusOr<ModelCard> revised = Revise(*card_, fitted, settings);
  if (!revised.ok()) return Invalid(name_, kUnlike, revised.status().message());
  if (context_.is_trainer_0())
    context_.runtime.log("the model " + DescribeRevision(*card_, *revised));
  card_ = *std::move(revised);
  return absl::OkStatus();
}

absl::Status JobData::MakeOrCheckCard(const Schema& schema, const DataWindow& window) {
  if (card_) {
    PS_RETURN_IF_ERROR(CheckOrReviseCard(schema, window));
    if (read_.format.is_test || is_rereading_) return absl::OkStatus();
    if (card_->weight_scaler)
      PS_RETURN_IF_ERROR(
          ExtendWeightScaler(context_.membership, window.own.blocks, *card_->weight_scaler));
  } else {
    PS_ASSIGN_OR_RETURN(card_, FitNewCard(schema, window));
    if (context_.is_trainer_0() && !window.own.blocks.empty()) {
      if (const auto note = NoteSharedIds(schema, window.own.blocks[0]))
        context_.runtime.log(*note);
    }
  }
  card_->ignored.clear();
  for (const std::string& name : read_.format.ignore) card_->ignored.push_back(CanonicalName(name));
  return absl::OkStatus();
}

Batching JobData::BatchingOf(const DataWindow& window, uint64_t share_size,
                             std::optional<uint32_t> format_1_batch_size) const {
  if (format_1_batch_size) {
    const BatchSize full{*format_1_batch_size};
    return {full, full.StepsFor(window.largest_share)};
  }
  const JobConfig& job = context_.job;
  const Shares shares{share_size, window.largest_share, window.samples};
  if (job.batch_size) return Batching::OfBatchSize(shares, *job.batch_size);
  const uint64_t step_size =
      FitStepSize(totals_.samples, is_whole() && !job.online, share_count_, job.model.type);
  return Batching::OfStepSize(shares, step_size);
}

uint64_t JobData::SamplesBefore(const DataWindow& window, uint64_t step,
                                std::optional<uint32_t> format_1_batch_size) const {
  uint64_t samples = totals_.samples - window.samples;
  for (const uint64_t size : window.share_sizes)
    samples +=
        std::min(size, BatchingOf(window, size, format_1_batch_size).own.SamplesBefore(step));
  return samples;
}

absl::StatusOr<BatchPlan> JobData::PlanSteps(const std::shared_ptr<DataWindow>& window,
                                             uint64_t shuffle_id,
                                             std::optional<uint32_t> format_1_batch_size) {
  const JobConfig& job = context_.job;
  const auto common_seed = [&](uint64_t use) {
    return Mix(Mix(job.seed) + use + ((totals_.windows - 1) << 32));
  };
  const auto seed_for = [&](uint64_t use, uint32_t share) { return Mix(common_seed(use) + share); };
  context_.times.Begin(Activity::kLoading);
  if (!std::exchange(window->has_widened_ranges, true))
    PS_RETURN_IF_ERROR(WidenRanges(context_.membership, window->own.blocks, card_->scaler));
  if (job.shuffle == Shuffle::kGlobal && context_.role().trainer_count > 1 &&
      !std::exchange(window->is_shuffled_globally, true)) {
    PS_ASSIGN_OR_RETURN(World * world, context_.Collectives());
    const Samples empty(card_->schema.dense.size(), card_->Inputs().slots.size());
    // A single window is shuffled among the trainers only once, and must be shuffled the same way
    // if the job resumes in a later epoch.
    PS_RETURN_IF_ERROR(GlobalShuffle(world->all(), window->own.blocks, empty,
                                     ~seed_for(is_whole() ? 0 : shuffle_id, context_.role().rank),
                                     context_.interrupt));
    PS_ASSIGN_OR_RETURN(window->share_sizes,
                        GatherOne(context_.membership, "shuffle " + name_, window->own.size()));
    window->largest_share = std::ranges::max(window->share_sizes);
  }
  std::vector<PartPlan> plans;
  for (size_t index = 0; index < window->parts.size(); ++index) {
    const DataWindow::Part& part = window->parts[index];
    const std::span<const Samples> blocks = window->BlocksOf(index);
    PartPlan& plan = plans.emplace_back();
    if (job.shuffle == Shuffle::kNone) {
      plan.order = Dataset::Order(blocks, std::nullopt);
    } else if (part.origins.empty() || window->is_shuffled_globally || format_1_batch_size) {
      plan.order = Dataset::Order(blocks, seed_for(shuffle_id, part.slice.share));
    } else {
      plan.order = Dataset::HashedOrder(blocks, part.origins, common_seed(shuffle_id));
    }
    plan.batch_size = BatchingOf(*window, plan.order.size(), format_1_batch_size).own;
  }
  const uint64_t steps = BatchingOf(*window, window->largest_share, format_1_batch_size).steps;
  return JoinPlans(window, std::move(plans), steps);
}

}  // namespace parashard
