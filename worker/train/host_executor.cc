#include "worker/train/host_executor.h"

#include <algorithm>

namespace parashard {
namespace {

// A key is shown once for each time that a sample has it, and clicked if that sample is positive.
BatchCounts CountsOf(const Batch& batch, Loss loss) {
  BatchCounts counts = {std::vector<Counts>(batch.keys.size()), {}};
  const size_t slots = (batch.offsets.size() - 1) / std::max<size_t>(batch.size(), 1);
  for (size_t sample = 0; sample < batch.size(); ++sample) {
    const Counts one{1, loss == Loss::kLogistic ? batch.labels[sample] : 0};
    for (size_t i = batch.offsets[sample * slots]; i < batch.offsets[(sample + 1) * slots]; ++i) {
      counts[ModelLayout::kSparse][batch.rows[i]] += one;
    }
  }
  return counts;
}

}  // namespace

absl::Status HostExecutor::EnsureStarted() {
  times_.Begin(Activity::kPulling);
  if (parameters_ != nullptr) return absl::OkStatus();
  requests_ = 0;
  PS_ASSIGN_OR_RETURN(parameters_, start_());
  return absl::OkStatus();
}

absl::Status HostExecutor::Step(Batch batch, Emit emit) {
  PS_RETURN_IF_ERROR(EnsureStarted());
  if (purpose_ == Purpose::kScore) card_.scaler.Clip(batch.dense);
  auto keys = std::make_shared<const BatchKeys>(BatchKeys{batch.keys, dense_keys_});
  PS_RETURN_IF_ERROR(parameters_->Request(keys, requests_++));
  PS_RETURN_IF_ERROR(ComputeRequested(emit));
  requested_ = {std::move(batch), std::move(keys)};
  return absl::OkStatus();
}

// A trainer with no steps in the interval must start it too, to tell the servers that it has none.
absl::Status HostExecutor::EndInterval(Emit emit) {
  PS_RETURN_IF_ERROR(EnsureStarted());
  PS_RETURN_IF_ERROR(ComputeRequested(emit));
  requested_.reset();
  times_.Begin(Activity::kPushing);
  return std::exchange(parameters_, nullptr)->Finish();
}

absl::Status HostExecutor::ComputeRequested(Emit emit) {
  if (!requested_) return absl::OkStatus();
  auto& [batch, keys] = *requested_;
  PS_ASSIGN_OR_RETURN(const BatchRows rows, parameters_->Take(nullptr));
  times_.Begin(Activity::kComputing);
  if (purpose_ == Purpose::kScore) {
    model_.Forward(batch, rows);
  } else {
    BatchUpdate update{keys, model_.ForwardAndBackward(batch, rows), CountsOf(batch, model_.loss()),
                       static_cast<uint32_t>(batch.size())};
    times_.Begin(Activity::kPushing);
    PS_RETURN_IF_ERROR(parameters_->Update(std::move(update), nullptr));
    times_.Begin(Activity::kComputing);
  }
  return emit(batch, model_.outputs());
}

}  // namespace parashard
