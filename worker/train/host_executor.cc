#include "worker/train/host_executor.h"

#include <algorithm>

namespace parashard {
namespace {

// A key is shown once for each time that a sample has it, and clicked if that sample is positive.
std::vector<Counts> CountsOf(const Batch& batch, Loss loss) {
  std::vector<Counts> counts(batch.keys.size());
  const size_t slots = (batch.offsets.size() - 1) / std::max<size_t>(batch.size(), 1);
  for (size_t sample = 0; sample < batch.size(); ++sample) {
    const Counts one{1, loss == Loss::kLogistic ? batch.labels[sample] : 0};
    for (size_t i = batch.offsets[sample * slots]; i < batch.offsets[(sample + 1) * slots]; ++i) {
      counts[batch.rows[i]] += one;
    }
  }
  return counts;
}

}  // namespace

HostExecutor::HostExecutor(TrainableModel& model, const ModelCard& card, Purpose purpose,
                           TrainerContext& context, StartInterval start,
                           LocalDenseTable* local_dense, uint64_t seed)
    : model_(model),
      card_(card),
      purpose_(purpose),
      context_(context),
      start_(std::move(start)),
      local_dense_(local_dense),
      seed_(seed) {
  const std::vector<TableSpec> tables = card.Tables({}, {}, 0);
  rows_.resize(tables.size());
  for (size_t i = ModelLayout::kDense; i < tables.size() && local_dense == nullptr; ++i)
    plans_.push_back(std::make_shared<ShardOrder>(keys_.emplace_back(tables[i].DenseKeys())));
}

absl::Status HostExecutor::EnsureStarted() {
  times_.Begin(Activity::kPulling);
  if (parameters_ != nullptr) return absl::OkStatus();
  requests_ = 0;
  PS_ASSIGN_OR_RETURN(parameters_, start_(first_step_));
  if (local_dense_ == nullptr) return absl::OkStatus();
  PS_ASSIGN_OR_RETURN(rows_[ModelLayout::kDense], local_dense_->Fetch(context_.interrupt));
  dense_written_at_ = context_.runtime.clock.Now();
  return absl::OkStatus();
}

absl::Status HostExecutor::Step(Batch batch, Emit emit) {
  PS_RETURN_IF_ERROR(EnsureStarted());
  if (purpose_ == Purpose::kScore) card_.scaler.Clip(batch.dense);
  auto keys = std::make_shared<BatchKeys>(keys_);
  (*keys)[ModelLayout::kSparse] = batch.keys;
  plans_[ModelLayout::kSparse] = batch.key_plan;
  const uint64_t step = first_step_ + requests_;
  PS_RETURN_IF_ERROR(parameters_->RequestPlanned(keys, plans_, requests_++));
  PS_RETURN_IF_ERROR(ComputeRequested(emit));
  requested_ = {std::move(batch), std::move(keys), step};
  return absl::OkStatus();
}

// A trainer with no steps in the interval must start it too, to tell the servers that it has none.
absl::Status HostExecutor::EndInterval(Emit emit) {
  PS_RETURN_IF_ERROR(EnsureStarted());
  PS_RETURN_IF_ERROR(ComputeRequested(emit));
  requested_.reset();
  times_.Begin(Activity::kPushing);
  PS_RETURN_IF_ERROR(std::exchange(parameters_, nullptr)->Finish());
  return local_dense_ != nullptr ? local_dense_->WriteBack() : absl::OkStatus();
}

absl::Status HostExecutor::ComputeRequested(Emit emit) {
  if (!requested_) return absl::OkStatus();
  PS_ASSIGN_OR_RETURN(BatchRows taken, parameters_->Take(nullptr));
  std::ranges::move(taken, rows_.begin());
  times_.Begin(Activity::kComputing);
  if (purpose_ == Purpose::kScore) {
    PS_RETURN_IF_ERROR(model_.Forward(requested_->batch, rows_));
  } else {
    PS_RETURN_IF_ERROR(Learn(*requested_));
  }
  return emit(requested_->batch, model_.outputs());
}

absl::Status HostExecutor::Learn(const Requested& requested) {
  const auto& [batch, keys, step] = requested;
  const auto samples = static_cast<uint32_t>(batch.size());
  const uint64_t seed =
      HashBytes({reinterpret_cast<const char*>(batch.labels.data()), samples * sizeof(float)},
                Mix(seed_) + step);
  PS_RETURN_IF_ERROR(model_.ForwardAndBackward(batch, rows_, seed, gradients_));
  BatchUpdate update{keys, BatchRows(keys->size()), BatchCounts(keys->size()), samples};
  std::swap_ranges(update.gradients.begin(), update.gradients.end(), gradients_.begin());
  update.counts[ModelLayout::kSparse] = CountsOf(batch, card_.spec.loss);
  times_.Begin(Activity::kPushing);
  PS_RETURN_IF_ERROR(parameters_->Update(std::move(update), nullptr));
  times_.Begin(Activity::kComputing);
  if (local_dense_ == nullptr) return absl::OkStatus();
  PS_RETURN_IF_ERROR(local_dense_->Step(gradients_[ModelLayout::kDense], samples, model_.pool(),
                                        rows_[ModelLayout::kDense]));
  // A job may have no safepoints, and other clients may read the servers' tables.
  constexpr Seconds kLongestLag(2);
  const Seconds now = context_.runtime.clock.Now();
  if (now - dense_written_at_ < kLongestLag) return absl::OkStatus();
  dense_written_at_ = now;
  return local_dense_->WriteBack();
}

}  // namespace parashard
