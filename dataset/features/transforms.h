#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "common/status.h"
#include "dataset/features/buckets.h"
#include "dataset/schema/schema.h"

namespace parashard {

// The canonical names of the columns whose ids are combined. A dense one stands for its buckets.
using Cross = std::vector<std::string>;
std::string SlotNameOf(const Cross& cross);
inline constexpr size_t kMaxCrossed = 4;
// By the number of columns: a cross takes the last so many ids of each, which make 4,096
// combinations.
inline constexpr uint32_t kMaxCrossedIds[kMaxCrossed + 1] = {0, 0, 64, 16, 8};

// A combination's key begins as the hash of its slot's name, and takes in each id in turn.
constexpr Key Combine(Key so_far, Key id) { return Mix(so_far ^ Mix(id)); }

// What a job says about the slots to derive.
struct TransformSettings {
  // Either a number of buckets, of which 0 means none, or their edges.
  struct OfColumn {
    uint32_t count = 0;
    std::vector<float> edges;
  };

  bool has_default_buckets = true;
  std::map<std::string, OfColumn> buckets;  // By canonical name.
  std::vector<Cross> crosses;
};

// The feature engineering that is stored with a model. It cuts the slots that have `last`, and
// appends a slot for each column's buckets and then for each cross.
struct Transforms {
  // Fails if a column that it names is not in `read`, the schema of the samples as they are read.
  absl::Status CheckFits(const Schema& read) const;
  // Whether this is what `settings` ask for. What they leave to the default may be anything.
  bool Follows(const TransformSettings& settings) const;
  const Buckets* FindBuckets(const std::string& column) const;
  // The slots of a cross's columns, among those of Inputs.
  std::vector<size_t> SlotsOf(const Cross& cross, const Schema& read) const;

  // The schema of the samples after Apply.
  Schema Inputs(const Schema& read) const;
  // The dense values must not be scaled yet.
  void Apply(const Schema& read, Samples& samples) const;

  std::vector<Buckets> buckets;
  std::vector<Cross> crosses;
};

// The transforms that `settings` ask for in a new model. Buckets that have no edges yet must be
// fitted. The values of a vector get none by default.
absl::StatusOr<Transforms> PlanTransforms(const TransformSettings& settings, const Schema& read);

// Whether `buckets`, which may be null for none, are those that `settings` ask for.
bool AreAsAsked(const Buckets* buckets, const TransformSettings::OfColumn& settings);

}  // namespace parashard
