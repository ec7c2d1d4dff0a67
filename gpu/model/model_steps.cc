#include "gpu/model/model_steps.h"

#include <utility>

namespace parashard {

absl::Status ModelSteps::Step(Batch batch, Emit emit, const Interrupt& interrupt) {
  Slot& slot = slots_[taken_++ % slots_.size()];
  PS_RETURN_IF_ERROR(Collect(slot, emit));
  slot.batch = std::move(batch);
  for (bool is_taken = false; !is_taken;) {
    PS_ASSIGN_OR_RETURN(is_taken, Try(slot, interrupt));
  }
  if (slot.batch.size() > 0) {
    device_.Copy(model_->outputs(), slot.outputs.Slice(0, slot.batch.size()));
    slot.done = device_.RecordEvent();
  }
  PS_RETURN_IF_ERROR(device_.status());
  if (pass_.is_last_of_part()) Release();
  return pass_.Advance(interrupt);
}

absl::Status ModelSteps::Finish(Emit emit) {
  for (size_t age = 0; age < slots_.size(); ++age) {
    PS_RETURN_IF_ERROR(Collect(slots_[(taken_ + age) % slots_.size()], emit));
  }
  Release();
  return absl::OkStatus();
}

absl::Status ModelSteps::Collect(Slot& slot, Emit emit) {
  if (slot.done == nullptr) return absl::OkStatus();
  PS_RETURN_IF_ERROR(device_.Wait(std::exchange(slot.done, nullptr)));
  return emit(slot.batch, {slot.outputs.data(), slot.batch.size()});
}

absl::StatusOr<bool> ModelSteps::Try(Slot& slot, const Interrupt& interrupt) {
  const bool is_alone = pass_.ranks().count() == 1;
  const absl::StatusOr<bool> has_same_shape = Upload(slot);
  absl::Status status = has_same_shape.status();
  if (status.ok()) status = is_alone ? StepAlone(*has_same_shape, interrupt) : Compute(interrupt);
  const bool lacks_memory = absl::IsResourceExhausted(status);
  if (!lacks_memory) PS_RETURN_IF_ERROR(status);
  if (lacks_memory) {
    device_.Recover().IgnoreError();
    Release();
  }
  PS_ASSIGN_OR_RETURN(
      const StepAgreement agreement,
      pass_.AgreeOnStep(
          {.samples = slot.batch.size(), .lacks_memory = lacks_memory, .can_repeat = true},
          interrupt));
  if (agreement.lacks_memory) return false;
  if (!is_alone) PS_RETURN_IF_ERROR(Update(agreement.samples, interrupt));
  return true;
}

absl::StatusOr<bool> ModelSteps::Upload(Slot& slot) {
  const bool has_same_shape = inputs_ && inputs_->Fits(slot.batch);
  if (!has_same_shape) {
    Release();
    inputs_ = std::make_unique<DeviceBatch>(device_, layout_, slot.batch);
  }
  const size_t bytes = inputs_->bytes();
  if (slot.packed.size() < bytes || slot.outputs.size() < slot.batch.size()) {
    auto packed = device_.AllocatePinned<char>(bytes);
    auto outputs = device_.AllocatePinned<float>(slot.batch.size());
    PS_RETURN_IF_ERROR(device_.status());
    slot.packed = std::move(packed);
    slot.outputs = std::move(outputs);
  }
  PS_RETURN_IF_ERROR(device_.status());
  inputs_->Pack(slot.batch, slot.packed.data());
  device_.Copy(slot.packed.Slice(0, bytes), inputs_->memory());
  return has_same_shape;
}

// A shape's first step is not captured: it may be the only one, and it lets cuBLAS load its code.
absl::Status ModelSteps::StepAlone(bool has_same_shape, const Interrupt& interrupt) {
  const auto step = [&] {
    PS_RETURN_IF_ERROR(Compute(interrupt));
    return Update(inputs_->samples(), interrupt);
  };
  if (!has_same_shape) return step();
  if (graph_ == nullptr) {
    model_.reset();
    PS_ASSIGN_OR_RETURN(graph_, device_.Capture(step));
  }
  device_.Replay(*graph_);
  return device_.status();
}

absl::Status ModelSteps::Compute(const Interrupt& interrupt) {
  constexpr size_t kTable = ModelLayout::kSparse;
  model_.reset();
  PassCache& cache = pass_.cache();
  if (!CheckItems(device_, inputs_->id_capacity())) return device_.status();
  const auto ids = static_cast<uint32_t>(inputs_->id_capacity());
  const Feature feature{.table = kTable,
                        .ids = inputs_->ids(),
                        .bags = {.ids = ids, .count = ids},
                        .used = inputs_->id_count()};
  PS_ASSIGN_OR_RETURN(Lookups lookups, cache.Locate({&feature, 1}));
  PS_RETURN_IF_ERROR(cache.Fetch(lookups, OnMissing::kInitialValue, interrupt));
  const Lookup& lookup = lookups.each[0];
  model_ = std::make_unique<DeviceModel>(device_, layout_, loss_, *inputs_, lookup.rows(),
                                         cache.dense(0).Values());
  std::vector<IdList> lists = {
      {kTable, lookup.indexes(), {.values = model_->id_sums().data(), .are_sums = true}}};
  return cache.Prepare(std::move(lists), {model_->dense_gradients()}, PassCache::Checks::kIfFree);
}

absl::Status ModelSteps::Update(uint64_t samples, const Interrupt& interrupt) {
  PassCache& cache = pass_.cache();
  PS_RETURN_IF_ERROR(cache.Send());
  model_->ComputeDenseGradients();
  return cache.Step(1, 1.0F / samples, interrupt);
}

void ModelSteps::Release() {
  graph_.reset();
  model_.reset();
  inputs_.reset();
}

}  // namespace parashard
