#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <vector>

#include "communicator/transport/runtime.h"
#include "serving/batcher.h"
#include "worker/scoring/predictor.h"

namespace parashard {

// One version of a model, which counts what it scores in the metrics.
class ServedModel final : public Scorer {
 public:
  using Ptr = std::shared_ptr<const ServedModel>;

  // `rows` keeps alive whatever the predictor pulls from.
  ServedModel(const Runtime& runtime, Predictor predictor, uint64_t version,
              std::shared_ptr<void> rows = nullptr);

  absl::StatusOr<std::vector<double>> Score(Samples& samples, uint64_t first_number) const override;

  const ModelCard& card() const { return predictor_.card(); }
  uint64_t version() const { return version_; }

 private:
  const Clock& clock_;
  const std::shared_ptr<void> rows_;
  const Predictor predictor_;
  const uint64_t version_;
  prometheus::Counter& batches_;
  prometheus::Counter& scored_rows_;
  std::vector<prometheus::Counter*> ids_, unknown_ids_;  // By slot.
};

// The version that new requests get. A request keeps the one that it has got. Thread-safe.
class CurrentModel {
 public:
  explicit CurrentModel(const Runtime& runtime) : runtime_(runtime) {}

  void Set(ServedModel::Ptr model);
  // From now on there is none, for this reason.
  void Withdraw(const absl::Status& reason);

  // Unavailable if there is none.
  absl::StatusOr<ServedModel::Ptr> Get() const;
  // Waits briefly for another than `old`, which has lost its rows.
  absl::StatusOr<ServedModel::Ptr> GetOtherThan(const ServedModel::Ptr& old) const;

 private:
  void Replace(absl::StatusOr<ServedModel::Ptr> model);

  const Runtime& runtime_;
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  absl::StatusOr<ServedModel::Ptr> model_ =
      absl::UnavailableError("no version of the model has been loaded yet");
};

}  // namespace parashard
