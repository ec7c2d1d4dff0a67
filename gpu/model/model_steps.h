#pragma once

#include <array>
#include <functional>
#include <memory>

#include "gpu/model/device_model.h"
#include "gpu/pass/split_pass.h"

namespace parashard {

// The steps of a built-in model in one pass. If a device lacks memory, a step is repeated in a
// smaller part. All trainers make the same calls.
//
// For a trainer that is alone, a step is one graph between two copies, and the host runs a few
// steps ahead of the device. Gradients are then not checked: rows are, before they are written.
class ModelSteps {
 public:
  // Gets each batch that has samples, in order, with its outputs from before its update.
  using Observer = std::function<absl::Status(const Batch&, std::span<const float> outputs)>;

  // The pass has the layout's two tables. Both must outlive this.
  ModelSteps(SplitPass& pass, const ModelLayout& layout, Loss loss, Observer observe);

  // The batch has its ids as they come. The pass advances.
  absl::Status Take(Batch batch, const Interrupt& interrupt);
  // Waits for the steps that are under way, and observes them.
  absl::Status Finish();

 private:
  // The host's side of one step.
  struct Slot {
    Batch batch;
    DeviceArray<char> packed;  // These two are pinned.
    DeviceArray<float> outputs;
    std::shared_ptr<Event> done;  // Null unless the step is yet to be observed.
  };

  absl::Status Observe(Slot& slot);
  // Gives whether the step was taken.
  absl::StatusOr<bool> Try(Slot& slot, const Interrupt& interrupt);
  // Gives whether the batch has the shape of the one before.
  absl::StatusOr<bool> Upload(Slot& slot);
  absl::Status StepAlone(bool has_same_shape, const Interrupt& interrupt);
  // A step up to its meeting, and from there on.
  absl::Status Compute(const Interrupt& interrupt);
  absl::Status Update(uint64_t samples, const Interrupt& interrupt);
  // Gives up the device's memory, and the graph.
  void Release();

  SplitPass& pass_;
  const Device device_;
  const ModelLayout& layout_;
  const Loss loss_;
  const Observer observe_;
  std::array<Slot, 4> slots_;
  uint64_t taken_ = 0;
  std::unique_ptr<DeviceBatch> inputs_;
  std::unique_ptr<DeviceModel> model_;
  std::shared_ptr<Graph> graph_;  // For `inputs_`, `model_` and the pass's current part.
};

}  // namespace parashard
