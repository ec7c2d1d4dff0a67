#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dataset/batch/batch_plan.h"
#include "dataset/window_reader.h"
#include "model/card.h"
#include "worker/context/trainer_context.h"
#include "worker/data/batching.h"

namespace parashard {

// The samples that all trainers have in memory at one time.
struct Portion {
  Dataset own;           // Scaled.
  uint64_t samples = 0;  // Of all trainers.
  uint64_t ids = 0;      // Likewise, as they were read.
  uint64_t largest_share = 0;
  uint64_t digest = 0;  // Of all: the same however the samples are ordered and shared.
  bool is_last = true;
  bool is_dealt = false;
  bool is_in_ranges = false;  // Whether the card's dense ranges cover it.
};

// Some files, as all trainers read them together: at once, or a window at a time. All make the same
// calls.
class JobData {
 public:
  enum class Use {
    kTraining,  // It must have the model's features, and no others. Its labels are the model's.
    kScoring,   // It must have the model's features and labels.
    kTesting,   // Likewise, but it is never trained on, and so needs no weights.
  };

  // Over all trainers, since the files' start.
  struct Tally {
    uint64_t samples = 0;
    uint64_t positives = 0;
    uint64_t bad_rows = 0;
    uint64_t idle_trainers = 0;
  };

  // Starts to read in the background. If there is no `card` yet, the first samples make it. `name`
  // is for messages, as in "the test data". With no window here or in the job, the files are read
  // at once if they fit in memory.
  static absl::StatusOr<std::unique_ptr<JobData>> Open(TrainerContext& team,
                                                       std::optional<ModelCard>& card,
                                                       std::vector<DataFile> files, Use use,
                                                       std::string name, uint64_t window_bytes = 0);

  // From now on, Next shows `inspect` this trainer's samples before it scales them. Null ends that.
  void Inspect(std::function<void(const Dataset&)> inspect) { inspect_ = std::move(inspect); }

  // After the last portion comes the first again; the only one is not read twice.
  // With `may_stop`, all give StoppedBy(SIGTERM) if one gets that signal while it waits for its
  // own.
  absl::StatusOr<std::shared_ptr<Portion>> Next(bool may_stop = false);
  // In its place: only sees whether the first portion can be read, and keeps it if it is all.
  absl::Status Try();

  // This trainer's samples of the latest portion, shuffled as the job says. `round` tells this use
  // of the files from the job's others. They are for training, so the card's dense ranges are
  // widened to cover the portion. All trainers get the same `end_step`.
  //
  // A checkpoint of format 1 counts its steps in another order, with a full batch in each. An epoch
  // that it has begun is finished `as_in_format_1`.
  absl::StatusOr<BatchPlan> Arrange(const std::shared_ptr<Portion>& portion, uint64_t round,
                                    bool as_in_format_1 = false);

  bool is_whole() const { return whole_ != nullptr; }
  // 0 if there are no windows. Settled by the first portion.
  uint64_t window_bytes() const { return window_bytes_; }
  const Tally& tally() const { return tally_; }

 private:
  JobData(TrainerContext& team, std::optional<ModelCard>& card, std::vector<DataFile> files,
          Use use, std::string name);

  std::vector<FileShare> SharesOf(uint32_t rank) const;
  absl::Status FindSlots();
  void Restart();
  absl::StatusOr<WindowReader::Window> Read(bool may_stop);
  bool MayRestart() const;
  absl::StatusOr<bool> Infer(const Schema& schema, const Dataset& own);
  absl::Status CheckMixed(const Dataset& own);
  Batching BatchingOf(const Portion& portion) const;
  absl::StatusOr<std::optional<Schema>> AgreeOnSchema(const Dataset& own);
  absl::Status Count(Portion& portion);
  absl::StatusOr<LabelMoments> MeasureLabels(const Portion& first);
  absl::Status Describe(const Schema& schema, const Portion& portion);
  absl::Status CheckLabels(const Dataset& own);

  TrainerContext& team_;
  std::optional<ModelCard>& card_;
  const std::vector<DataFile> files_;
  const Use use_;
  const std::string name_;
  ReadOptions read_;
  uint64_t window_bytes_ = 0;
  uint64_t room_ = UINT64_MAX;  // What this trainer's samples may take, if they are read at once.
  LabelMoments labels_;  // Of the windows since the files' start, if the job has not asked for any.
  std::function<void(const Dataset&)> inspect_;
  std::unique_ptr<WindowReader> reader_;  // Null after the last portion.
  std::shared_ptr<Portion> whole_;
  uint64_t portions_ = 0;  // Since the files' start.
  bool is_rereading_ = false;
  bool has_inferred_ = false;
  Tally tally_;
};

}  // namespace parashard
