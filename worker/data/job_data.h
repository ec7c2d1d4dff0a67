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

// The samples that the trainers hold in memory at one time: all of some files, or one window of
// them.
struct DataWindow {
  Dataset own;           // This trainer's share, already scaled.
  uint64_t samples = 0;  // Of all trainers.
  uint64_t ids = 0;      // Of all trainers, before scaling.
  uint64_t largest_share = 0;
  uint64_t digest = 0;  // Of all trainers' samples, however they are ordered and shared.
  bool is_last = true;
  bool is_shuffled_globally = false;
  bool has_widened_ranges = false;  // Whether the card's dense ranges cover these samples.
};

// The distributed data loader for a set of files. Each trainer reads its share, at once or a window
// at a time. The trainers agree on the schema, check the labels, and scale the samples with the
// model's card. A new model's card is fitted to the first window.
//
// All calls are collective, except Inspect and the accessors. Not thread-safe.
class JobData {
 public:
  enum class Use {
    kTraining,  // The data must have exactly the model's features. Its labels become the model's.
    kScoring,   // The data must have the model's features and labels.
    kTesting,   // Likewise, but it is never trained on, and so needs no weights.
  };

  // Counts over all trainers, since the start of the files.
  struct Totals {
    uint64_t samples = 0;
    uint64_t positives = 0;
    uint64_t bad_rows = 0;
    uint64_t idle_trainers = 0;
  };

  // Starts to read in the background. If `card` is empty, the first window creates it. `name` is
  // for messages, as in "the test data". If neither `window_bytes` nor data.window is set, the
  // files are read at once if they fit in memory.
  static absl::StatusOr<std::unique_ptr<JobData>> Open(TrainerContext& context,
                                                       std::optional<ModelCard>& card,
                                                       std::vector<DataFile> files, Use use,
                                                       std::string name, uint64_t window_bytes = 0);

  // Makes Next pass this trainer's samples to `inspect` before it scales them. Null turns that off.
  void Inspect(std::function<void(const Dataset&)> inspect) { inspect_ = std::move(inspect); }

  // Returns the next window, and after the last the first again. A single window is not read twice.
  // With `may_stop`, all trainers return StoppedBy(SIGTERM) if one receives that signal while it
  // waits for its samples.
  absl::StatusOr<std::shared_ptr<DataWindow>> Next(bool may_stop = false);
  // Checks that the first window can be read, and keeps it only if it is all of the data.
  absl::Status Probe();

  // Shuffles this trainer's samples of the latest window as the job says, and cuts them into
  // training steps. All trainers get the same `end_step`. Also widens the card's dense ranges to
  // cover the window.
  //
  // `shuffle_id`, such as the epoch, tells this use of the files from the job's other uses.
  // `format_1_batch_size` comes from Format1BatchSize.
  absl::StatusOr<BatchPlan> PlanSteps(const std::shared_ptr<DataWindow>& window,
                                      uint64_t shuffle_id,
                                      std::optional<uint32_t> format_1_batch_size = std::nullopt);

  bool is_whole() const { return whole_ != nullptr; }
  // 0 if the files are read at once. It is final once the first window has been read.
  uint64_t window_bytes() const { return window_bytes_; }
  const Totals& totals() const { return totals_; }

 private:
  JobData(TrainerContext& context, std::optional<ModelCard>& card, std::vector<DataFile> files,
          Use use, std::string name);

  std::vector<FileShare> SharesOf(uint32_t rank) const;
  absl::Status FindSlots();
  void Restart();
  absl::StatusOr<WindowReader::Window> Read(bool may_stop);
  bool MayRestart() const;
  absl::StatusOr<bool> InferSchema(const Schema& schema, const Dataset& own);
  absl::Status CheckMixed(const Dataset& own);
  Batching BatchingOf(const DataWindow& window) const;
  absl::StatusOr<std::optional<Schema>> AgreeOnSchema(const Dataset& own);
  absl::Status Count(DataWindow& window);
  absl::StatusOr<LabelMoments> MeasureLabels(const DataWindow& first);
  absl::Status MakeOrCheckCard(const Schema& schema, const DataWindow& window);
  absl::Status CheckLabels(const Dataset& own);

  TrainerContext& context_;
  std::optional<ModelCard>& card_;
  const std::vector<DataFile> files_;
  const Use use_;
  const std::string name_;
  ReadOptions read_;
  uint64_t window_bytes_ = 0;
  uint64_t memory_budget_ =  // For this trainer's samples, if they are read at once.
      UINT64_MAX;            // What this trainer's samples may take, if they are read at once.
  LabelMoments labels_;      // Of the windows so far, if the job has not set data.window.
  std::function<void(const Dataset&)> inspect_;
  std::unique_ptr<WindowReader> reader_;  // Null after the last window.
  std::shared_ptr<DataWindow> whole_;
  uint64_t windows_read_ = 0;  // Since the files' start.
  bool is_rereading_ = false;
  bool has_inferred_ = false;
  Totals totals_;
};

}  // namespace parashard
