#include "worker/online/online.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "common/flat.h"
#include "common/text.h"
#include "worker/checkpointing/unsaved_work.h"
#include "worker/context/gather.h"
#include "worker/data/column_changes.h"
#include "worker/data/data_checks.h"
#include "worker/online/checks/drift.h"
#include "worker/online/checks/measuring.h"
#include "worker/online/checks/quality_gate.h"
#include "worker/online/checks/refusal_counter.h"
#include "worker/online/day_end.h"
#include "worker/online/holdout.h"
#include "worker/online/partition_loader.h"
#include "worker/online/partition_log.h"
#include "worker/online/partition_training.h"

namespace parashard {
namespace {

// The OnlineState's name among a checkpoint's attachments.
constexpr char kStateAttachment[] = "online";

// Between partitions, the servers hold exactly the job's newest version, so undoing a partition is
// a load. Every decision is made from sums over all trainers, so all trainers take the same
// branches.
class OnlineTrainer {
 public:
  OnlineTrainer(TrainerContext& context, JobModel& model) : context_(context), model_(model) {}

  absl::StatusOr<TrainResult> Run(bool resume) {
    PS_RETURN_IF_ERROR(model_.Prepare(resume));
    PS_ASSIGN_OR_RETURN(position_, model_.start().OnlinePosition());
    if (model_.card()) {
      PS_RETURN_IF_ERROR(SetUp());
      PS_RETURN_IF_ERROR(Resume());
    }
    while (position_.day <= last_day_) {
      log_.SetRefusalsInARow(refusals_.in_a_row());
      PS_RETURN_IF_ERROR(position_.partitions < position_.partitions_per_day
                             ? TakePartition({position_.day, position_.partitions})
                             : EndDay());
      if (position_.day <= last_day_) PS_RETURN_IF_ERROR(AdmitNewcomers());
    }
    if (newest_ == Newest::kNone) PS_RETURN_IF_ERROR(refusals_.CheckNone());
    if (!model_.is_set_up()) return NoSamples(job_, "data.train, up to online.last_day,");
    PS_ASSIGN_OR_RETURN(const bool has_later_save,
                        HasSaveFrom(context_.runtime.files, job_, position_.day));
    if (!has_later_save) PS_RETURN_IF_ERROR(RemoveSaves(InProgressFolder(job_)));
    TrainResult result{.samples = position_.samples,
                       .time = Seconds(position_.seconds),
                       .loss = position_.last_loss};
    if (job_.test.empty()) return result;
    PS_ASSIGN_OR_RETURN(const auto test,
                        JobData::Open(context_, model_.card(), context_.files.test,
                                      JobData::Use::kTesting, "the test data", {}));
    PS_ASSIGN_OR_RETURN(result.test, model_.Test(*test));
    return result;
  }

 private:
  // The job's newest version.
  enum class Newest : char { kNone, kUnpublished, kPublished };

  // A partition that has been scored, and not yet trained on.
  struct ScoredPartition {
    PartitionStats Summarize(double z) const {
      PartitionStats stats = before.Summarize(z);
      stats.columns = profile.Summarize(z);
      return stats;
    }

    Partition partition;
    const PartitionFiles& files;
    JobData& data;
    const ColumnProfile& profile;
    const Evaluation& before;
    MetricsRecord record;
    bool makes_model;        // There was no model before this partition.
    bool is_accepted;        // It is in online.accept.
    bool is_change = false;  // It is accepted although it fails the drift checks.
  };

  // Whether the next partition that is read will change the model's columns.
  bool AwaitsRevision() const { return ChangesColumns(job_, *model_.card()); }

  absl::Status SetUpDriftChecks() {
    // The job's list may name columns that are yet to come.
    const std::vector<std::string> ignored =
        AwaitsRevision() ? std::vector<std::string>() : online_.drift_ignore;
    PS_ASSIGN_OR_RETURN(DriftChecks checks, DriftChecks::For(*model_.card(), ignored));
    if (drift_) history_.MapColumns(checks.FindColumnsIn(*drift_));
    drift_ = std::move(checks);
    return absl::OkStatus();
  }

  absl::Status SetUp() {
    PS_RETURN_IF_ERROR(SetUpDriftChecks());
    PS_RETURN_IF_ERROR(model_.SetUp(position_));
    log_.Open();
    return absl::OkStatus();
  }

  // The next generation resumes from the newest version, which between partitions costs no
  // training.
  absl::Status AdmitNewcomers() {
    if (!context_.is_resizable || newest_ == Newest::kNone) return absl::OkStatus();
    PS_ASSIGN_OR_RETURN(const bool has_newcomers, AgreeOnNewcomers(context_.membership));
    return has_newcomers ? Regrouping() : absl::OkStatus();
  }

  // Takes up the state of the version that the job resumes from, if there is one.
  absl::Status Resume() {
    std::string own(1, static_cast<char>(Newest::kNone));
    if (const CheckpointReader* resumed =
            context_.is_trainer_0() ? model_.start().resumed() : nullptr) {
      context_.runtime.log(absl::StrCat("resuming on ", FormatDay(position_.day), ", after ",
                                        position_.partitions, " of its ",
                                        position_.partitions_per_day, " partitions"));
      own[0] = static_cast<char>(resumed->manifest().is_unpublished ? Newest::kUnpublished
                                                                    : Newest::kPublished);
      own += resumed->Attachment(kStateAttachment).value_or(Buffer()).view();
    }
    PS_ASSIGN_OR_RETURN(const auto all, context_.membership.Gather("find the history", own));
    newest_ = static_cast<Newest>(all[0][0]);
    // A version of format 1 has no such state.
    if (all[0].size() == 1 || position_.day > last_day_) return absl::OkStatus();
    const Buffer bytes = Buffer::CopyOf(std::string_view(all[0]).substr(1));
    PS_ASSIGN_OR_RETURN(const auto state,
                        Unpack<proto::OnlineStateT>(bytes, "cannot resume: the job's history"));
    if (state.history != nullptr) {
      PS_RETURN_IF_ERROR(
          At("cannot resume", history_.Restore(*state.history, drift_->column_count())));
    }
    refusals_.Set(state.refusals_in_a_row);
    // The samples that were held out cannot be read as they were.
    if (AwaitsRevision()) return absl::OkStatus();
    return holdout_.Restore(context_, loader_, state.holdout);
  }

  absl::Status TakePartition(Partition partition) {
    const std::string name = online_.NameOf(partition);
    PS_ASSIGN_OR_RETURN(
        const PartitionLoader::Opened opened,
        loader_.Await(partition, [&] { log_.WriteReport(); }, [&] { return AdmitNewcomers(); }));
    ++position_.partitions;
    if (opened.data == nullptr) {
      log_.Skip(name, opened.arrival.skipped_because);
      return absl::OkStatus();
    }
    // Reading a partition may add to the card's labels.
    std::optional<ModelCard> card_before = model_.card();
    JobData& data = *opened.data;
    ColumnProfile profile(model_);
    data.Inspect([&](const Dataset& own) { profile.Add(own); });
    PS_ASSIGN_OR_RETURN(std::shared_ptr<DataWindow> first, data.Next());
    if (data.totals().samples == 0) {
      if (position_.samples == 0) return At(name, NoSamples(job_, "data.train"));
      log_.Skip(name, "it has no samples");
      return absl::OkStatus();
    }
    if (!model_.is_set_up()) PS_RETURN_IF_ERROR(SetUp());
    const bool revises = card_before && card_before->revision != model_.card()->revision;
    if (card_before && ChangesColumns(job_, *card_before)) PS_RETURN_IF_ERROR(SetUpDriftChecks());
    if (revises) PS_RETURN_IF_ERROR(model_.SetUpRevision());
    if (const auto next = online_.After(partition); next && next->day <= last_day_)
      PS_RETURN_IF_ERROR(loader_.Preload(*next));
    PS_ASSIGN_OR_RETURN(const Evaluation before,
                        EvaluatePartition(context_, model_, data, std::move(first)));
    data.Inspect(nullptr);
    PS_RETURN_IF_ERROR(profile.Finish(context_));

    ScoredPartition scored{.partition = partition,
                           .files = opened.arrival,
                           .data = data,
                           .profile = profile,
                           .before = before,
                           .record = {.event = "pass", .partition = name},
                           .makes_model = !card_before,
                           .is_accepted = online_.accept.contains(partition)};
    before.scores().AddTo(scored.record);
    scored.record.Set("bad_rows", data.totals().bad_rows);
    const std::vector<Finding> findings = CheckPartition(scored);
    if (findings.empty()) return Learn(scored);
    if (scored.is_accepted) {
      scored.is_change = true;
      scored.record.reason = "online.accept lists it, though " + DescribeFindings(findings);
      return Learn(scored);
    }
    if (scored.makes_model || revises) {
      PS_RETURN_IF_ERROR(Revert(scored));
    } else {
      model_.card() = std::move(card_before);
    }
    return Refuse(scored, findings);
  }

  std::vector<Finding> CheckPartition(const ScoredPartition& scored) const {
    if (!online_.drift_checks) return {};
    if (scored.makes_model) {
      if (scored.before.labels_vary()) return {};
      return {{"labels", "its labels are all alike, so no model can start from it"}};
    }
    // Without a history there is only the model to compare with, and an unpublished model may be at
    // fault.
    if (history_.size() == 0 && newest_ == Newest::kUnpublished) return {};
    return drift_->Run(scored.Summarize(kJudgedZ), history_);
  }

  // Trains on the partition, applies the quality gate, and then saves the model or reverts it.
  absl::Status Learn(ScoredPartition& scored) {
    const UnsavedWork work(context_);
    Holdout holdout = holdout_;
    holdout.BeginSlice(scored.partition, scored.data, job_.model.loss);
    if (scored.is_change) holdout.ReleaseOlder();
    PS_ASSIGN_OR_RETURN(const Seconds time,
                        TrainOnPartition(context_, model_, scored.partition, scored.data, holdout,
                                         Fingerprint(scored)));
    const uint64_t samples = scored.before.scores().meter.samples();
    scored.record.Set("samples_per_second", samples / time.count());

    // The older slices make the metrics steadier, but only the newest is like the partition.
    const std::vector<const Dataset*> slices = holdout.samples();
    PS_ASSIGN_OR_RETURN(const Evaluation after,
                        EvaluateHeldOut(context_, model_, std::span(slices).last(1)));
    PS_ASSIGN_OR_RETURN(const Evaluation held_out,
                        slices.size() == 1 ? after : EvaluateHeldOut(context_, model_, slices));
    AddHeldOutScores(held_out, scored.record);
    const std::vector<Finding> missed = CheckLimits(online_, held_out);
    std::vector<Finding> findings;
    if (!scored.is_accepted) {
      if (online_.drift_checks)
        findings = CheckNotWorse(job_.model.loss, scored.before, after, kJudgedZ);
      // A model that has yet to reach the limits never would if every partition were undone.
      if (newest_ == Newest::kPublished)
        findings.insert(findings.end(), missed.begin(), missed.end());
    }
    if (!findings.empty()) {
      PS_RETURN_IF_ERROR(Revert(scored));
      return Refuse(scored, findings);
    }

    const bool is_improving =
        !history_.is_settled() ||
        scored.before.Ranking(0).value > history_.Usual(PartitionStats::kRanking).high;
    holdout_ = std::move(holdout);
    PS_RETURN_IF_ERROR(Remember(scored, after));
    position_.samples += samples;
    position_.seconds += time.count();
    position_.has_trained_today = true;
    position_.last_loss = scored.before.scores().meter.MeanLoss();
    if (missed.empty() || is_improving || scored.is_accepted) {
      refusals_.Set(0);
    } else {
      refusals_.Count();
      refusals_.NoteUnpublished(scored.record.partition, missed);
    }
    log_.CountFindings(missed);
    scored.record.published = missed.empty();
    if (!missed.empty()) scored.record.reason = DescribeFindings(missed);
    PS_RETURN_IF_ERROR(Save(std::move(scored.record)));
    PS_RETURN_IF_ERROR(RemoveSaves(InProgressFolder(job_)));
    return refusals_.Check();
  }

  // Hashes everything that decides the partition's steps. The scores stand in for the model and the
  // samples.
  uint64_t Fingerprint(const ScoredPartition& scored) const {
    std::string facts =
        absl::StrCat(scored.record.partition, " ", context_.role().trainer_count, " ",
                     scored.data.window_bytes(), " ", scored.is_change, " ", scored.files.ToText());
    for (const auto& [key, value] : job_.shared_values) {
      if (!key.starts_with("online.") && !key.starts_with("checkpoint."))
        absl::StrAppend(&facts, key, value);
    }
    for (const auto& slice : holdout_.Encode()) absl::StrAppend(&facts, " ", slice->digest);
    absl::StrAppend(&facts, Buffer::CopyOf<double>(scored.before.scores().meter.sums()).view());
    return HashBytes(facts);
  }

  // Adds a partition that has been learnt to the history. `after` is of its held-out slice.
  absl::Status Remember(const ScoredPartition& scored, const Evaluation& after) {
    PartitionStats stats = scored.Summarize(kReferenceZ);
    if (scored.is_change) history_.Clear();
    Estimate calibration = scored.before.Calibration(after.mean_score(), kReferenceZ);
    if (job_.model.loss == Loss::kLogistic) {
      // An odd partition may have pulled the scores away. Usual ones must not be refused for that.
      const double on_usual =
          after.mean_score() / history_.Usual(PartitionStats::kNonzeroLabels).value;
      calibration.low = std::fmin(calibration.low, on_usual);
      calibration.high = std::fmax(calibration.high, on_usual);
    }
    if (!scored.makes_model) {
      history_.Add(std::move(stats), calibration);
      return absl::OkStatus();
    }
    PS_ASSIGN_OR_RETURN(const auto known, FindKnownIds(context_, model_, holdout_.samples()));
    for (size_t i = 0; i < known.size(); ++i) stats.columns[i][PartitionStats::kKnown] = known[i];
    stats.overall[PartitionStats::kRanking] = after.Ranking(kReferenceZ);
    history_.Bootstrap(std::move(stats), calibration);
    return absl::OkStatus();
  }

  absl::Status RemoveSaves(const std::string& folder) {
    return context_.is_trainer_0() ? model_.saver()->RemoveInProgress(folder) : absl::OkStatus();
  }

  absl::Status Revert(const ScoredPartition& scored) {
    PS_RETURN_IF_ERROR(RemoveSaves(InProgressFolder(job_, scored.partition)));
    PS_RETURN_IF_ERROR(model_.Revert());
    if (!model_.card() || AwaitsRevision()) loader_.CancelPreload();
    return model_.card() ? SetUpDriftChecks() : absl::OkStatus();
  }

  absl::Status Refuse(ScoredPartition& scored, const std::vector<Finding>& findings) {
    scored.record.Set("total_samples", position_.samples);
    PS_RETURN_IF_ERROR(log_.Refuse(scored.record, findings));
    // With rare clicks, a small first partition may well have none.
    constexpr uint64_t kEnoughToExpectBothLabels = 1000;
    if (!scored.makes_model || scored.before.labels_vary() ||
        scored.data.totals().samples >= kEnoughToExpectBothLabels)
      refusals_.Count();
    refusals_.NoteRefused(scored.record.partition, findings, history_.is_bootstrap());
    return refusals_.Check();
  }

  absl::Status EndDay() {
    const Day day = position_.day++;
    position_.partitions = 0;
    // Days with no data must not wear the model down, nor push its versions out.
    if (!std::exchange(position_.has_trained_today, false)) return absl::OkStatus();
    MetricsRecord record{.event = "day_end",
                         .partition = FormatDay(day),
                         .published = newest_ == Newest::kPublished};
    PS_ASSIGN_OR_RETURN(const std::vector<Finding> findings,
                        ShrinkTable(context_, model_, day, holdout_.samples(), history_, record));
    log_.CountFindings(findings);
    if (!findings.empty())
      record.reason = "online.shrink was undone, as with it " + DescribeFindings(findings);
    if (!*record.published) record.reason = "the version before it is unpublished";
    return Save(std::move(record));
  }

  absl::Status Save(MetricsRecord record) {
    newest_ = *record.published ? Newest::kPublished : Newest::kUnpublished;
    refusals_.NoteVersion();
    record.Set("total_samples", position_.samples);
    proto::OnlineStateT state;
    state.history = std::make_unique<proto::PartitionHistoryT>(history_.Encode());
    state.holdout = holdout_.Encode();
    state.refusals_in_a_row = refusals_.in_a_row();
    Attachments attachments = model_.MakeAttachments(position_);
    attachments[kStateAttachment] = Pack(state);
    return log_.Save(std::move(record), std::move(attachments));
  }

  TrainerContext& context_;
  JobModel& model_;
  const JobConfig& job_ = context_.job;
  const OnlineSettings& online_ = *job_.online;
  // The day after it must still be one.
  const Day last_day_ = std::min<Day>(online_.last_day.value_or(std::numeric_limits<Day>::max()),
                                      std::numeric_limits<Day>::max() - 1);
  PartitionLoader loader_{context_, model_.card()};
  PartitionLog log_{context_, model_};
  std::optional<DriftChecks> drift_;  // Once the model is set up.

  // What each version records.
  proto::TrainingProgressT position_;
  Newest newest_ = Newest::kNone;
  PartitionHistory history_{static_cast<uint32_t>(online_.partition_names.size())};
  Holdout holdout_;
  RefusalCounter refusals_{job_};
};

}  // namespace

absl::StatusOr<TrainResult> TrainOnline(TrainerContext& context, JobModel& model, bool resume) {
  return OnlineTrainer(context, model).Run(resume);
}

}  // namespace parashard
