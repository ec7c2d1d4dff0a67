#include "model/spec.h"

#include <algorithm>

namespace parashard {

absl::Status ModelSpec::Validate() const {
  if (type > ModelType::kTorch || loss > Loss::kSquared)
    return Invalid("the model is of an unknown kind");
  if (dim == 0 || dim > kMaxDim) return Invalid("model.dim must be from 1 to ", kMaxDim);
  if (labels.size() > kMaxLabels) return Invalid("a model can have up to ", kMaxLabels, " labels");
  const auto is_valid = [](uint32_t width) { return width > 0 && width <= kMaxWidth; };
  if ((has_network() && hidden.empty()) || !std::ranges::all_of(hidden, is_valid)) {
    return Invalid("model.hidden must list one or more widths from 1 to ", kMaxWidth);
  }
  return absl::OkStatus();
}

}  // namespace parashard
