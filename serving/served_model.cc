#include "serving/served_model.h"

#include <utility>

#include "prometheus/counter.h"
#include "prometheus/gauge.h"

namespace parashard {
namespace {

// A client is better served by an error that it can take to another replica.
constexpr Seconds kMaxWaitForFollowers(2);

}  // namespace

ServedModel::ServedModel(const Runtime& runtime, Predictor predictor, uint64_t version,
                         std::shared_ptr<void> rows)
    : clock_(runtime.clock),
      rows_(std::move(rows)),
      predictor_(std::move(predictor)),
      version_(version),
      batches_(runtime.metrics->Counter(
          {"http_batches_total", "Batches scored, each of one request or several."})),
      scored_rows_(runtime.metrics->Counter({"http_rows_total", "Rows scored."})) {
  for (const Slot& slot : card().Inputs().slots) {
    const Labels labels = {{"slot", slot.name}};
    ids_.push_back(
        &runtime.metrics->Counter({"http_ids_total", "Ids in the rows scored."}, labels));
    unknown_ids_.push_back(&runtime.metrics->Counter(
        {"http_unknown_ids_total", "Those of the ids for which the model has only zeros."},
        labels));
  }
}

absl::StatusOr<std::vector<double>> ServedModel::Score(Samples& samples,
                                                       uint64_t first_number) const {
  const Interrupt deadline =
      WithDeadline(nullptr, clock_, kMaxWaitForFollowers, "a follower does not answer");
  Predictor::IdCounts counts;
  PS_ASSIGN_OR_RETURN(std::vector<double> scores,
                      predictor_.Score(samples, /*threads=*/1, deadline, first_number, &counts));
  batches_.Increment();
  scored_rows_.Increment(samples.size());
  for (size_t slot = 0; slot < counts.all.size(); ++slot) {
    ids_[slot]->Increment(counts.all[slot]);
    if (counts.unknown[slot] > 0) unknown_ids_[slot]->Increment(counts.unknown[slot]);
  }
  return scores;
}

void CurrentModel::Set(ServedModel::Ptr model) {
  runtime_.metrics->Gauge({"http_model_version", "The version that new requests get."})
      .Set(model->version());
  Replace(std::move(model));
  runtime_.metrics->AdvanceHealth(Health::kReady);
}

void CurrentModel::Withdraw(const absl::Status& reason) {
  Replace(absl::UnavailableError(reason.message()));
}

void CurrentModel::Replace(absl::StatusOr<ServedModel::Ptr> model) {
  // The old one ends with the argument, after the lock.
  const std::lock_guard lock(mutex_);
  std::swap(model_, model);
  changed_.notify_all();
}

absl::StatusOr<ServedModel::Ptr> CurrentModel::Get() const {
  const std::lock_guard lock(mutex_);
  return model_;
}

absl::StatusOr<ServedModel::Ptr> CurrentModel::GetOtherThan(const ServedModel::Ptr& old) const {
  std::unique_lock lock(mutex_);
  if (changed_.wait_for(lock, kMaxWaitForFollowers, [&] { return !model_.ok() || *model_ != old; }))
    return model_;
  return absl::UnavailableError("the followers have no version in common");
}

}  // namespace parashard
