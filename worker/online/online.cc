#include "worker/online/online.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>
#include <utility>

#include "common/flat.h"
#include "common/text.h"
#include "dataset/format/columns.h"
#include "worker/checkpointing/unsaved_work.h"
#include "worker/data/data_checks.h"
#include "worker/online/checks/drift.h"
#include "worker/online/checks/measuring.h"
#include "worker/online/checks/quality_gate.h"
#include "worker/online/checks/refusals.h"
#include "worker/online/day_end.h"
#include "worker/online/holdout.h"
#include "worker/online/partition_feed.h"
#include "worker/online/partition_log.h"
#include "worker/online/partition_training.h"

namespace parashard {
namespace {

// The OnlineState's name among a checkpoint's attachments.
constexpr char kStateAttachment[] = "online";

// Partitions are read with the model's columns, so a change to the job's would pass unnoticed.
absl::Status CheckSameSparse(const JobConfig& job, const Schema& schema) {
  const FormatOptions& format = job.read.format;
  std::set<std::string> listed;
  for (const std::string& name : format.sparse.value_or(std::vector<std::string>()))
    listed.insert(CanonicalName(name));
  for (const Slot& slot : schema.slots) {
    const bool is_ignored = std::ranges::count(format.ignore, slot.name, CanonicalName) > 0;
    if (is_ignored || (format.sparse && listed.erase(slot.name) == 0)) {
      return Refused("the model to start from reads the column ", Quoted(slot.name),
                     ", which data.", is_ignored ? "ignore" : "sparse", " leaves out");
    }
  }
  if (listed.empty()) return absl::OkStatus();
  return Refused("the model to start from lacks the column ", Quoted(*listed.begin()),
                 " of data.sparse");
}

// Between passes, the servers hold exactly the job's newest version. Every decision is made from
// sums over all trainers, so all take the same steps.
class OnlineTrainer {
 public:
  OnlineTrainer(TrainerContext& team, Learner& learner) : team_(team), learner_(learner) {}

  absl::StatusOr<TrainResult> Run(bool resume) {
    PS_ASSIGN_OR_RETURN(const JobFiles files, JobFiles::Find(job_));
    PS_RETURN_IF_ERROR(learner_.Prepare(resume, files));
    PS_ASSIGN_OR_RETURN(at_, learner_.start().OnlinePosition());
    if (learner_.card()) {
      PS_RETURN_IF_ERROR(CheckSameSparse(job_, learner_.card()->schema));
      PS_RETURN_IF_ERROR(SetUp());
      PS_RETURN_IF_ERROR(Resume());
    }
    while (at_.day <= last_day_) {
      log_.SetRefusalsInARow(refusals_.in_a_row());
      PS_RETURN_IF_ERROR(at_.passes < at_.pass_count ? TakePartition({at_.day, at_.passes})
                                                     : EndDay());
    }
    if (newest_ == Newest::kNone) PS_RETURN_IF_ERROR(refusals_.CheckNone());
    if (!learner_.is_set_up()) return NoSamples(job_, "data.train, up to online.last_day,");
    PS_RETURN_IF_ERROR(RemoveSaves(InProgressFolder(job_)));
    TrainResult result{.samples = at_.samples, .time = Seconds(at_.seconds), .loss = at_.last_loss};
    if (job_.test.empty()) return result;
    PS_ASSIGN_OR_RETURN(const auto test, JobData::Open(team_, learner_.card(), files.test,
                                                       JobData::Use::kTesting, "the test data"));
    PS_ASSIGN_OR_RETURN(result.test, learner_.Test(*test));
    return result;
  }

 private:
  // The job's newest version.
  enum class Newest : char { kNone, kWithheld, kPublished };

  // A partition that has been scored, and not yet trained on.
  struct Pass {
    Figures Summarize(double z) const {
      Figures figures = before.Summarize(z);
      figures.columns = profile.Summarize(z);
      return figures;
    }

    Partition partition;
    const Arrival& files;
    JobData& data;
    const ColumnProfile& profile;
    const Evaluation& before;
    MetricsRecord record;
    bool makes_model;        // There was none before it.
    bool is_accepted;        // It is in online.accept.
    bool is_change = false;  // It is accepted, and out of line.
  };

  absl::Status SetUp() {
    PS_ASSIGN_OR_RETURN(drift_, DriftChecks::For(*learner_.card(), online_.drift_ignore));
    PS_RETURN_IF_ERROR(learner_.SetUp(at_));
    log_.Open();
    return absl::OkStatus();
  }

  // Takes up the state of the version that the job resumes from, if there is one.
  absl::Status Resume() {
    std::string own(1, static_cast<char>(Newest::kNone));
    if (const proto::ManifestT* resumed = team_.is_first() ? learner_.start().resumed() : nullptr) {
      team_.runtime.log(absl::StrCat("resuming on ", FormatDay(at_.day), ", after ", at_.passes,
                                     " of its ", at_.pass_count, " passes"));
      own[0] = static_cast<char>(resumed->is_withheld ? Newest::kWithheld : Newest::kPublished);
      for (const auto& attachment : resumed->attachments) {
        if (attachment->name == kStateAttachment)
          own.append(attachment->data.begin(), attachment->data.end());
      }
    }
    PS_ASSIGN_OR_RETURN(const auto all, team_.membership.Gather("find the history", own));
    newest_ = static_cast<Newest>(all[0][0]);
    // A version of format 1 has no such state.
    if (all[0].size() == 1 || at_.day > last_day_) return absl::OkStatus();
    const Buffer bytes = Buffer::CopyOf(std::string_view(all[0]).substr(1));
    PS_ASSIGN_OR_RETURN(const auto state,
                        Unpack<proto::OnlineStateT>(bytes, "cannot resume: the job's history"));
    if (state.history != nullptr) {
      PS_RETURN_IF_ERROR(
          At("cannot resume", history_.Restore(*state.history, drift_->column_count())));
    }
    refusals_.Set(state.refusals_in_a_row);
    return holdout_.Restore(team_, feed_, state.holdout);
  }

  absl::Status TakePartition(Partition partition) {
    const std::string name = online_.NameOf(partition);
    PS_ASSIGN_OR_RETURN(const PartitionFeed::Opened opened,
                        feed_.Await(partition, [&] { log_.WriteReport(); }));
    ++at_.passes;
    if (opened.data == nullptr) {
      log_.Skip(name, opened.arrival.skipped_because);
      return absl::OkStatus();
    }
    // Reading a partition may add to the card's labels.
    std::optional<ModelCard> card_before = learner_.card();
    JobData& data = *opened.data;
    ColumnProfile profile(learner_);
    data.Inspect([&](const Dataset& own) { profile.Add(own); });
    PS_ASSIGN_OR_RETURN(std::shared_ptr<Portion> first, data.Next());
    if (data.tally().samples == 0) {
      if (at_.samples == 0) return At(name, NoSamples(job_, "data.train"));
      log_.Skip(name, "it has no samples");
      return absl::OkStatus();
    }
    if (!learner_.is_set_up()) PS_RETURN_IF_ERROR(SetUp());
    if (const auto next = online_.After(partition); next && next->day <= last_day_)
      PS_RETURN_IF_ERROR(feed_.Preload(*next));
    PS_ASSIGN_OR_RETURN(const Evaluation before,
                        EvaluatePartition(team_, learner_, data, std::move(first)));
    data.Inspect(nullptr);
    PS_RETURN_IF_ERROR(profile.Finish(team_));

    Pass pass{.partition = partition,
              .files = opened.arrival,
              .data = data,
              .profile = profile,
              .before = before,
              .record = {.event = "pass", .partition = name},
              .makes_model = !card_before,
              .is_accepted = online_.accept.contains(partition)};
    before.scores().AddTo(pass.record);
    pass.record.Set("bad_rows", data.tally().bad_rows);
    const std::vector<Finding> findings = CheckPartition(pass);
    if (findings.empty()) return Learn(pass);
    if (pass.is_accepted) {
      pass.is_change = true;
      pass.record.reason = "online.accept lists it, though " + DescribeFindings(findings);
      return Learn(pass);
    }
    if (pass.makes_model) {
      PS_RETURN_IF_ERROR(GoBack(pass));
    } else {
      learner_.card() = std::move(card_before);
    }
    return Refuse(pass, findings);
  }

  std::vector<Finding> CheckPartition(const Pass& pass) const {
    if (!online_.drift_checks) return {};
    if (pass.makes_model) {
      if (pass.before.labels_vary()) return {};
      return {{"labels", "its labels are all alike, so no model can start from it"}};
    }
    // Without a history there is only the model to go by, and a withheld one may be at fault.
    if (history_.size() == 0 && newest_ == Newest::kWithheld) return {};
    return drift_->Run(pass.Summarize(kJudgedErrors), history_);
  }

  // Trains on the partition, judges the new model, and then saves it or goes back.
  absl::Status Learn(Pass& pass) {
    const UnsavedWork work(team_);
    Holdout holdout = holdout_;
    holdout.BeginSlice(pass.partition, pass.data.tally(), job_.model.loss);
    if (pass.is_change) holdout.ReleaseOlder();
    PS_ASSIGN_OR_RETURN(
        const Seconds time,
        TrainOnPartition(team_, learner_, pass.partition, pass.data, holdout, Fingerprint(pass)));
    const uint64_t samples = pass.before.scores().meter.samples();
    pass.record.Set("samples_per_second", samples / time.count());

    // The older slices make the figures steadier, but only the newest is like the partition.
    const std::vector<const Dataset*> slices = holdout.samples();
    PS_ASSIGN_OR_RETURN(const Evaluation after,
                        EvaluateHeldOut(team_, learner_, std::span(slices).last(1)));
    PS_ASSIGN_OR_RETURN(const Evaluation held_out,
                        slices.size() == 1 ? after : EvaluateHeldOut(team_, learner_, slices));
    AddHeldOutScores(held_out, pass.record);
    const std::vector<Finding> missed = CheckLimits(online_, held_out);
    std::vector<Finding> findings;
    if (!pass.is_accepted) {
      if (online_.drift_checks)
        findings = CheckNotWorse(job_.model.loss, pass.before, after, kJudgedErrors);
      // A model that has yet to reach the limits could never do so if each step were undone.
      if (newest_ == Newest::kPublished)
        findings.insert(findings.end(), missed.begin(), missed.end());
    }
    if (!findings.empty()) {
      PS_RETURN_IF_ERROR(GoBack(pass));
      return Refuse(pass, findings);
    }

    const bool is_young = !history_.is_settled() ||
                          pass.before.Ranking(0).value > history_.Usual(Figures::kRanking).high;
    holdout_ = std::move(holdout);
    PS_RETURN_IF_ERROR(Remember(pass, after));
    at_.samples += samples;
    at_.seconds += time.count();
    at_.has_trained_today = true;
    at_.last_loss = pass.before.scores().meter.MeanLoss();
    if (missed.empty() || is_young || pass.is_accepted) {
      refusals_.Set(0);
    } else {
      refusals_.Count();
      refusals_.NoteWithheld(pass.record.partition, missed);
    }
    log_.CountFindings(missed);
    pass.record.published = missed.empty();
    if (!missed.empty()) pass.record.reason = DescribeFindings(missed);
    PS_RETURN_IF_ERROR(Save(std::move(pass.record)));
    PS_RETURN_IF_ERROR(RemoveSaves(InProgressFolder(job_)));
    return refusals_.Check();
  }

  // Covers all that decides the steps of a pass. The scores stand for the model and the samples.
  uint64_t Fingerprint(const Pass& pass) const {
    std::string facts =
        absl::StrCat(pass.record.partition, " ", team_.role().trainer_count, " ",
                     pass.data.window_bytes(), " ", pass.is_change, " ", pass.files.ToText());
    for (const auto& [key, value] : job_.shared_values) {
      if (!key.starts_with("online.") && !key.starts_with("checkpoint."))
        absl::StrAppend(&facts, key, value);
    }
    for (const auto& slice : holdout_.Encode()) absl::StrAppend(&facts, " ", slice->digest);
    absl::StrAppend(&facts, Buffer::CopyOf<double>(pass.before.scores().meter.sums()).view());
    return HashBytes(facts);
  }

  // Adds a partition that has been learnt to the history. `after` is of its held-out slice.
  absl::Status Remember(const Pass& pass, const Evaluation& after) {
    Figures figures = pass.Summarize(kReferenceErrors);
    if (pass.is_change) history_.Clear();
    Estimate calibration = pass.before.Calibration(after.mean_score(), kReferenceErrors);
    if (job_.model.loss == Loss::kLogistic) {
      // An odd partition may have pulled the scores away. Usual ones must not be refused for that.
      const double on_usual = after.mean_score() / history_.Usual(Figures::kNonzeroLabels).value;
      calibration.low = std::fmin(calibration.low, on_usual);
      calibration.high = std::fmax(calibration.high, on_usual);
    }
    if (!pass.makes_model) {
      history_.Add(std::move(figures), calibration);
      return absl::OkStatus();
    }
    PS_ASSIGN_OR_RETURN(const auto known, FindKnownIds(team_, learner_, holdout_.samples()));
    for (size_t i = 0; i < known.size(); ++i) figures.columns[i][Figures::kKnown] = known[i];
    figures.overall[Figures::kRanking] = after.Ranking(kReferenceErrors);
    history_.Seed(std::move(figures), calibration);
    return absl::OkStatus();
  }

  absl::Status RemoveSaves(const std::string& folder) {
    return team_.is_first() ? learner_.saver()->RemoveScratch(folder) : absl::OkStatus();
  }

  absl::Status GoBack(const Pass& pass) {
    PS_RETURN_IF_ERROR(RemoveSaves(InProgressFolder(job_, pass.partition)));
    PS_RETURN_IF_ERROR(learner_.GoBack());
    if (!learner_.card()) feed_.CancelPreload();
    return absl::OkStatus();
  }

  absl::Status Refuse(Pass& pass, const std::vector<Finding>& findings) {
    pass.record.Set("total_samples", at_.samples);
    PS_RETURN_IF_ERROR(log_.Refuse(pass.record, findings));
    // With rare clicks, a small first partition may well have none.
    constexpr uint64_t kEnoughToExpectBothLabels = 1000;
    if (!pass.makes_model || pass.before.labels_vary() ||
        pass.data.tally().samples >= kEnoughToExpectBothLabels)
      refusals_.Count();
    refusals_.NoteRefused(pass.record.partition, findings, history_.is_seed());
    return refusals_.Check();
  }

  absl::Status EndDay() {
    const Day day = at_.day++;
    at_.passes = 0;
    // Days with no data must not wear the model down, nor push its versions out.
    if (!std::exchange(at_.has_trained_today, false)) return absl::OkStatus();
    MetricsRecord record{.event = "day_end",
                         .partition = FormatDay(day),
                         .published = newest_ == Newest::kPublished};
    PS_ASSIGN_OR_RETURN(const std::vector<Finding> findings,
                        ShrinkTable(team_, learner_, day, holdout_.samples(), history_, record));
    log_.CountFindings(findings);
    if (!findings.empty())
      record.reason = "online.shrink was undone, as with it " + DescribeFindings(findings);
    if (!*record.published) record.reason = "the pass before it was";
    return Save(std::move(record));
  }

  absl::Status Save(MetricsRecord record) {
    newest_ = *record.published ? Newest::kPublished : Newest::kWithheld;
    refusals_.NoteVersion();
    record.Set("total_samples", at_.samples);
    proto::OnlineStateT state;
    state.history = std::make_unique<proto::PartitionHistoryT>(history_.Encode());
    state.holdout = holdout_.Encode();
    state.refusals_in_a_row = refusals_.in_a_row();
    Attachments attachments = learner_.Describe(at_);
    attachments[kStateAttachment] = Pack(state);
    return log_.Save(std::move(record), std::move(attachments));
  }

  TrainerContext& team_;
  Learner& learner_;
  const JobConfig& job_ = team_.job;
  const OnlineSettings& online_ = *job_.online;
  // The day after it must still be one.
  const Day last_day_ = std::min<Day>(online_.last_day.value_or(std::numeric_limits<Day>::max()),
                                      std::numeric_limits<Day>::max() - 1);
  PartitionFeed feed_{team_, learner_.card()};
  PartitionLog log_{team_, learner_};
  std::optional<DriftChecks> drift_;  // Once the model is set up.

  // What each version records.
  proto::TrainingProgressT at_;
  Newest newest_ = Newest::kNone;
  History history_{static_cast<uint32_t>(online_.passes.size())};
  Holdout holdout_;
  Refusals refusals_{job_};
};

}  // namespace

absl::StatusOr<TrainResult> TrainOnline(TrainerContext& team, Learner& learner, bool resume) {
  return OnlineTrainer(team, learner).Run(resume);
}

}  // namespace parashard
