#include "worker/data_report.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "common/io/s3/local_or_s3_file_system.h"
#include "common/text.h"
#include "dataset/chunk_stream.h"
#include "dataset/features/column_inference.h"
#include "dataset/survey/decimal_survey.h"
#include "dataset/survey/slot_survey.h"
#include "worker/checkpointing/stored_card.h"
#include "worker/config/job_files.h"
#include "worker/data/data_checks.h"
#include "worker/online/partition_watcher.h"

namespace parashard {
namespace {

// The card of the model that the job would resume or start from, if there is one.
std::optional<ModelCard> StoredCard(const JobConfig& job) {
  LocalOrS3FileSystem files;
  absl::StatusOr<CheckpointReader> checkpoint = absl::NotFoundError("");
  if (!job.checkpoint.dir.empty())
    checkpoint = CheckpointReader::OpenLatest(files, job.checkpoint.dir);
  if (!checkpoint.ok() && !job.checkpoint.init_from.empty())
    checkpoint = CheckpointReader::Open(files, job.checkpoint.init_from);
  if (!checkpoint.ok()) return std::nullopt;
  return ReadCard(*checkpoint).value_or(std::nullopt);
}

// Reads the data in the same units as the job (the training, validation or test files, or one
// partition), and records what would stop the job.
class Inspector {
 public:
  Inspector(const JobConfig& job, const Cancellation& cancellation, DataReport& report)
      : job_(job), cancellation_(cancellation), report_(report) {
    if (stored_) FollowSchema(stored_->schema, read_.format);
  }

  absl::Status ReadFirstDay() {
    const OnlineSettings& online = *job_.online;
    PartitionWatcher watcher(job_, cancellation_);
    Partition first{online.first_day, 0};
    while (online.skip.contains(first)) first = online.After(first).value_or(Partition());
    for (Partition next = first; next.index < online.partition_names.size(); ++next.index) {
      PS_ASSIGN_OR_RETURN(const std::optional<PartitionFiles> arrival, watcher.Find(next));
      if (!arrival || !arrival->skipped_because.empty()) continue;
      const std::string name = "the partition " + online.NameOf(next);
      const bool is_first = report_.parts.empty();
      const bool may_be_unmatched = online.if_late == IfLate::kSkip && labels_;
      if (!arrival->unmatched_pattern.empty())
        (may_be_unmatched ? report_.notes : report_.errors)
            .push_back(absl::StrCat(name, ": ", arrival->unmatched_pattern));
      PS_RETURN_IF_ERROR(Read("train", name, arrival->files));
      Check(At(name, CheckBadRowCount(job_, std::exchange(bad_rows_, 0))));
      if (is_first && !labels_) Check(At(name, NoSamples(job_, "data.train")));
    }
    if (!report_.parts.empty()) return absl::OkStatus();
    return absl::NotFoundError(absl::StrCat("no partition of ", FormatDay(first.day),
                                            " is done. The first needs ",
                                            online.Fill(online.done_file, first)));
  }

  // Adds to the part called `key`.
  absl::Status Read(const std::string& key, const std::string& name,
                    const std::vector<DataFile>& files) {
    const std::vector<FileShare> shares = ShareFiles(files, 0, 1, /*may_split=*/false);
    const int threads = job_.thread_count();
    ReadOptions read = labels_ ? read_.Expecting(report_.schema) : read_;
    read.format.is_test = key != "train";
    if (job_.validation_share > 0.0 && key != "test")
      read.split = {*job_.validation_share, /*takes_held_out=*/key == "validation"};
    std::optional<char>& decimal = read.format.spelling.decimal;
    read.format.spelling = spelling_;
    if (!decimal) decimal = SurveyDecimal(files, read, cancellation_);
    if (read.lacks_slots()) {
      PS_ASSIGN_OR_RETURN(const SlotCounts slot_counts,
                          SurveySlots(shares, read, threads, cancellation_));
      read.format.slots = slot_counts.Declarations();
    }
    if (report_.parts.empty() || report_.parts.back().name != key) report_.parts.push_back({key});
    DataProfile& profile = report_.parts.back().profile;
    profile.other_labels.clear();
    ChunkStream chunks(shares, {read, std::numeric_limits<int64_t>::max(), threads});
    DecimalEvidence decimals;
    const Interrupt interrupt = [&] { return cancellation_.status(); };
    while (true) {
      PS_RETURN_IF_ERROR(interrupt());
      PS_ASSIGN_OR_RETURN(const std::optional<ParsedChunk> chunk, chunks.Next(interrupt));
      if (!chunk) break;
      if (!labels_ && profile.rows == 0) {
        report_.schema = *chunks.schema();
        shared_ids_ = NoteSharedIds(report_.schema, chunk->samples);
      }
      if (!labels_) Observe(*chunk, profile.rows);
      profile.Add(*chunk);
      decimals.Merge(chunk->samples.decimals);
    }
    report_.parts.back().files += files.size();
    const absl::StatusOr<std::optional<char>> settled =
        labels_ || stored_ ? ResolveDecimalForModel(decimals, read.format.spelling)
                           : decimals.Resolve(decimal);
    Check(settled.status());
    spelling_.decimal = settled.value_or(decimal);
    bad_rows_ += chunks.bad_row_count();
    if (labels_ && !read.split.takes_held_out)
      Check(CheckOtherLabels(job_, *labels_, name, profile.other_labels));
    if (labels_ || profile.rows == 0) return absl::OkStatus();
    NoteInference();
    labels_ = profile.other_labels;
    const uint64_t positives = std::max(profile.label_sum, 0.0);
    const absl::Status has_positives = CheckHasPositives(job_, positives);
    Check(At(name, has_positives.ok() ? CheckHasBothLabels(job_, positives, profile.rows)
                                      : has_positives));
    return absl::OkStatus();
  }

  void Conclude() {
    Check(CheckBadRowCount(job_, bad_rows_));
    for (const DataReport::Part& part : report_.parts) {
      if (part.profile.rows == 0) Check(NoSamples(job_, "data." + part.name));
    }
    for (const DataReport::Part& part : report_.parts) {
      if (part.profile.multiline_rows == 0) continue;
      report_.notes.push_back(absl::StrCat("data.", part.name, " has ",
                                           Counted(part.profile.multiline_rows, "row"),
                                           " with a quoted cell that spans lines. If its quotes "
                                           "are plain text, set data.quotes = false"));
    }
    if (!labels_) return;

    Check(FindGroupSlot(job_, report_.schema).status());
    Check(PlanTransforms(job_.transforms, inferred_.value_or(report_.schema)).status());
    if (labels_->size() > 1) report_.notes.push_back(DescribeOtherLabels(job_, *labels_));
  }

 private:
  void Observe(const ParsedChunk& chunk, uint64_t rows_before) {
    evidence_.resize(chunk.samples.slot_count);
    for (const size_t slot : chunk.continuous_slots) evidence_[slot].has_amounts = true;
    ObserveIds(chunk.samples, kSamplesToInferFrom - std::min(kSamplesToInferFrom, rows_before),
               evidence_);
  }

  // Notes the columns that a new model would infer from its first samples.
  void NoteInference() {
    const bool is_new = !stored_ && job_.checkpoint.init_from.empty();
    if (is_new) inferred_ = InferColumns(read_.format, report_.schema, evidence_);
    if (inferred_) {
      report_.notes.push_back(DescribeInference(report_.schema, *inferred_));
    } else if (shared_ids_) {
      report_.notes.push_back(*shared_ids_);
    }
  }

  void Check(const absl::Status& status) {
    if (!status.ok()) report_.errors.emplace_back(status.message());
  }

  const JobConfig& job_;
  const Cancellation& cancellation_;
  DataReport& report_;
  const std::optional<ModelCard> stored_ = StoredCard(job_);
  Spelling spelling_ = stored_ ? stored_->spelling : Spelling();
  ReadOptions read_ = job_.read;
  // These four come from the first Read that found samples.
  std::vector<SlotEvidence> evidence_;
  std::optional<Schema> inferred_;
  std::optional<std::string> shared_ids_;
  std::optional<OtherLabels> labels_;
  uint64_t bad_rows_ = 0;
};

void NoteUselessColumns(const DataProfile& train, DataReport& report) {
  const auto note = [&](const std::string& name, std::string_view remark) {
    report.notes.push_back(absl::StrCat(Quoted(name), remark));
  };
  for (size_t i = 0; i < train.slots.size(); ++i) {
    const DataProfile::Slot& slot = train.slots[i];
    if (slot.filled == 0) note(report.schema.slots[i].name, " is always empty");
    if (!slot.has_amounts && slot.ids >= 100 && slot.distinct.count() > slot.ids * 0.9) {
      note(report.schema.slots[i].name,
           " hardly repeats an id. If it is a number or names the row, list it in data.dense or "
           "data.ignore");
    }
  }
  for (size_t i = 0; i < train.dense.size(); ++i) {
    if (train.dense[i].filled == 0) note(report.schema.dense[i], " is always empty");
  }
}

}  // namespace

absl::StatusOr<DataReport> DataReport::Make(const JobConfig& job,
                                            const Cancellation& cancellation) {
  PS_ASSIGN_OR_RETURN(const JobFiles files, JobFiles::Find(job));
  DataReport report;
  report.notes = files.notes;
  Inspector inspector(job, cancellation, report);
  PS_RETURN_IF_ERROR(job.online ? inspector.ReadFirstDay()
                                : inspector.Read("train", "the training data", files.train));
  const bool has_rows = report.parts[0].profile.rows > 0;
  if (has_rows && job.has_validation()) {
    PS_RETURN_IF_ERROR(inspector.Read("validation", "the validation data",
                                      job.validation.empty() ? files.train : files.validation));
  }
  if (has_rows && !files.test.empty())
    PS_RETURN_IF_ERROR(inspector.Read("test", "the test data", files.test));
  inspector.Conclude();
  if (has_rows) NoteUselessColumns(report.parts[0].profile, report);
  return report;
}

}  // namespace parashard
