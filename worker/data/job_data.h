#pragma once

#include <cstdint>
#include <deque>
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
#include "worker/data/data_window.h"
#include "worker/data/window_counts.h"

namespace parashard {

// The distributed data loader for a set of files. Each trainer reads its shares, at once or a
// window at a time. The trainers agree on the schema, check the labels, and scale the samples with
// the model's card. A new model's card is fitted to the first window.
//
// All calls are collective, except Inspect and the accessors. Not thread-safe.
class JobData {
 public:
  enum class Use {
    kTraining,    // The data must have exactly the model's features. Its labels become the model's.
    kRevising,    // Likewise, but the model takes on the features of the data and of the job.
    kScoring,     // The data must have the model's features and labels.
    kTesting,     // Likewise, but it is never trained on, and so needs no weights.
    kValidating,  // Likewise, with digests.
  };

  // How the files are cut up and divided among the trainers.
  struct Layout {
    // If neither this nor data.window is set, the files are read at once if they fit in memory.
    uint64_t window_bytes = 0;
    // Not 0: the number of shares, which are divided by the trainers' speeds. See shares.h.
    // Otherwise each trainer has one.
    uint32_t share_count = 0;
    // Not 0: a trainer is known to have the memory for this many shares.
    uint32_t max_shares = 0;
  };

  // Starts to read in the background. If `card` is empty, the first window creates it. `name` is
  // for messages, as in "the test data".
  static absl::StatusOr<std::unique_ptr<JobData>> Open(TrainerContext& context,
                                                       std::optional<ModelCard>& card,
                                                       std::vector<DataFile> files, Use use,
                                                       std::string name, const Layout& layout);

  // Makes Next pass this trainer's samples to `inspect` before it scales them. Null turns that off.
  void Inspect(std::function<void(const Dataset&)> inspect) { inspect_ = std::move(inspect); }

  // Returns the next window, and after the last the first again. A single window is not read twice.
  // With `may_stop`, all trainers return StoppedBy(SIGTERM) if one receives that signal while it
  // waits for its samples.
  absl::StatusOr<std::shared_ptr<DataWindow>> Next(bool may_stop = false);
  // Checks that the first window can be read, and keeps it only if it is all of the data.
  absl::Status Probe();

  // Stops giving a random share of the samples, and returns the data that has those instead. Call
  // it after the first Next, and then call Next again. Streamed data is read anew.
  absl::StatusOr<std::unique_ptr<JobData>> SplitOff(double share);
  // The same data from its start. Call it after the first Next.
  std::unique_ptr<JobData> Copy() const;
  // The number of samples, or some number over kMostSmallSamples. Call it after the first Next.
  absl::StatusOr<uint64_t> CountIfSmall() const;

  // Shuffles this trainer's samples of the latest window as the job says, and cuts them into
  // training steps. All trainers get the same `end_step`. Also widens the card's dense ranges to
  // cover the window.
  //
  // `shuffle_id`, such as the epoch, tells this use of the files from the job's other uses.
  // `format_1_batch_size` comes from Format1BatchSize.
  absl::StatusOr<BatchPlan> PlanSteps(const std::shared_ptr<DataWindow>& window,
                                      uint64_t shuffle_id,
                                      std::optional<uint32_t> format_1_batch_size = std::nullopt);

  // The samples of all trainers from the files' start up to `step` of the latest window.
  uint64_t SamplesBefore(const DataWindow& window, uint64_t step,
                         std::optional<uint32_t> format_1_batch_size) const;
  // How many shares like those of `window` a trainer has the memory for. At least 1.
  uint32_t CountSharesThatFit(const DataWindow& window) const;

  uint32_t share_count() const { return share_count_; }
  bool is_whole() const { return whole_ != nullptr; }
  // 0 if the files are read at once. It is final once the first window has been read.
  uint64_t window_bytes() const { return window_bytes_; }
  // Its order digest is only of the training and validation data of a job by epochs.
  const DataTotals& totals() const { return totals_; }

 private:
  JobData(TrainerContext& context, std::optional<ModelCard>& card, std::vector<DataFile> files,
          Use use, std::string name);

  bool is_for_training() const { return use_ == Use::kTraining || use_ == Use::kRevising; }
  // Data of the same files and layout, which has read nothing.
  std::unique_ptr<JobData> Sibling(Use use, std::string name) const;
  // Makes `window` all of the data. The digests stay those of `source`.
  absl::Status Hold(DataWindow window, const DataTotals& source, uint64_t digest);
  absl::Status Assign(const Layout& layout);
  std::vector<FileShare> FilesOf(uint32_t share) const;
  // The files of all this trainer's shares.
  std::vector<FileShare> OwnFiles() const;
  void Restart();
  absl::StatusOr<DataWindow> ReadParts(const Interrupt& interrupt);
  absl::StatusOr<DataWindow> Read(bool may_stop);
  bool MayRestart() const;
  absl::StatusOr<bool> InferSchema(const Schema& schema, const Dataset& own);
  absl::Status CheckMixed(const Dataset& own);
  Batching BatchingOf(const DataWindow& window, uint64_t share_size,
                      std::optional<uint32_t> format_1_batch_size) const;
  absl::StatusOr<LabelMoments> MeasureLabels(const DataWindow& first);
  absl::StatusOr<ModelCard> FitNewCard(const Schema& schema, const DataWindow& window);
  absl::Status CheckOrReviseCard(const Schema& schema, const DataWindow& window);
  absl::Status MakeOrCheckCard(const Schema& schema, const DataWindow& window);

  TrainerContext& context_;
  std::optional<ModelCard>& card_;
  const std::vector<DataFile> files_;
  const Use use_;
  const std::string name_;
  ReadOptions read_;
  uint64_t window_bytes_ = 0;
  uint32_t share_count_ = 0;
  std::vector<ShareSlice> slices_;         // This trainer's.
  uint64_t memory_budget_ = 0;             // For a trainer's one share.
  uint64_t max_share_bytes_ = UINT64_MAX;  // For a share that is read at once.
  LabelMoments labels_;  // Of the windows so far, if the job has not set data.window.
  std::function<void(const Dataset&)> inspect_;
  // One for each slice. Unset after the last window.
  std::optional<std::deque<WindowReader>> readers_;
  std::shared_ptr<DataWindow> whole_;
  bool is_rereading_ = false;
  bool has_inferred_ = false;
  DataTotals totals_;
};

}  // namespace parashard
