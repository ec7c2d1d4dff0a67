#pragma once

#include <optional>
#include <vector>

#include "common/hash.h"
#include "common/status.h"
#include "dataset/format/options.h"
#include "dataset/schema/schema.h"

namespace parashard {

// What to do with each of `options.slots`. Features keep that order, so that they can be stored as
// they are read.
struct SlotPlans {
  enum class Use { kSkip, kLabel, kWeight, kTag, kDense, kSparse };

  struct Plan {
    SlotDeclaration declared;
    Use use = Use::kSkip;
    FeatureHasher hasher{""};
  };

  static absl::StatusOr<SlotPlans> Make(FormatOptions options);

  std::vector<Plan> slots;
  std::optional<size_t> label;  // Also if it is skipped.
  Schema schema;
};

}  // namespace parashard
