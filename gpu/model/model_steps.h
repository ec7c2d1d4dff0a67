#pragma once

#include <array>
#include <memory>

#include "absl/functional/function_ref.h"
#include "gpu/model/device_model.h"
#include "gpu/pass/split_pass.h"

namespace parashard {

// Takes the training steps of a built-in model in one GPU pass. If a device runs out of memory, the
// step is repeated in a smaller part of the pass. All trainers make the same calls.
//
// With a single trainer, a step is one CUDA graph between two copies, and the host runs a few steps
// ahead of the device. Gradients are then not checked; rows are, before their write-back.
class ModelSteps {
 public:
  // Receives each batch that has samples, in order, with its outputs from before its update.
  using Emit = absl::FunctionRef<absl::Status(Batch&, std::span<const float> outputs)>;

  // `pass` has the two tables of `layout`. Both must outlive this.
  ModelSteps(SplitPass& pass, const ModelLayout& layout, Loss loss)
      : pass_(pass), device_(pass.ranks().device()), layout_(layout), loss_(loss) {}

  // Starts a step and advances the pass, and may emit an earlier batch. `batch` must have
  // Batch::Ids::kRaw.
  absl::Status Step(Batch batch, Emit emit, const Interrupt& interrupt);
  // Waits for the steps in flight, and emits their batches.
  absl::Status Finish(Emit emit);

 private:
  // The host's side of one step.
  struct Slot {
    Batch batch;
    DeviceArray<char> packed;  // These two are pinned.
    DeviceArray<float> outputs;
    std::shared_ptr<Event> done;  // Null unless the batch is yet to be emitted.
  };

  absl::Status Collect(Slot& slot, Emit emit);
  // Returns whether the step was taken.
  absl::StatusOr<bool> Try(Slot& slot, const Interrupt& interrupt);
  // Returns whether the batch has the shape of the one before.
  absl::StatusOr<bool> Upload(Slot& slot);
  absl::Status StepAlone(bool has_same_shape, const Interrupt& interrupt);
  // The halves of a step, before and after the trainers agree to take it.
  absl::Status Compute(const Interrupt& interrupt);
  absl::Status Update(uint64_t samples, const Interrupt& interrupt);
  // Gives up the device's memory, and the graph.
  void Release();

  SplitPass& pass_;
  const Device device_;
  const ModelLayout& layout_;
  const Loss loss_;
  std::array<Slot, 4> slots_;
  uint64_t taken_ = 0;
  std::unique_ptr<DeviceBatch> inputs_;
  std::unique_ptr<DeviceModel> model_;
  std::shared_ptr<Graph> graph_;  // For `inputs_`, `model_` and the pass's current part.
};

}  // namespace parashard
