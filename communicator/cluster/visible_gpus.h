#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/os/environment.h"

namespace parashard {

// The GPUs that CUDA_VISIBLE_DEVICES leaves this process. A GPU's ordinal, by which CUDA and
// FLAGS_selected_gpus know it, is its place in that list. Its number is the entry there.
//
// A list of GPUs is read wholly as numbers or wholly as ordinals. One that is neither, in a task
// that Slurm has bound to a part of its node's GPUs, is the node's and stands for the task's own.
class VisibleGpus {
 public:
  explicit VisibleGpus(Variables variables);

  // 0 if the variable lists none. Every list is then taken for ordinals.
  size_t count() const { return entries_.size(); }

  // The ordinals of a user's list, such as "4,5", which `source` gave. Numbers come first, as in
  // PaddlePaddle's launcher. Fails if the list names a GPU that is not visible.
  absl::StatusOr<std::vector<int>> Named(std::string_view source, std::string_view list) const;

  // The ordinals of FLAGS_selected_gpus. Ordinals come first, as a launcher writes those there.
  // A GPU that is not visible is kept, and refused only when it is opened.
  absl::StatusOr<std::vector<int>> Selected() const;

  // If Slurm keeps this task from opening GPUs that its step has on the node, a name that only the
  // task's processes share. `devices` is the folder of the driver's device files.
  std::optional<std::string> ConfinedTask(const std::filesystem::path& devices) const;

 private:
  using Ordinals = std::optional<std::vector<int>>;

  Ordinals AsNumbers(const std::vector<int>& gpus) const;
  Ordinals AsOrdinals(const std::vector<int>& gpus) const;
  Ordinals OfBoundTask() const;
  // What a Slurm step of several tasks has on this node. 0 outside of one.
  size_t GpusOfStep() const;

  const Variables variables_;
  std::vector<std::string> entries_;
};

}  // namespace parashard
