#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "common/hash.h"
#include "dataset/schema/samples.h"

namespace parashard {

// Turns a dense column's values into ids, so that a model can learn any function of the column. An
// absent value has an id too. The keys are part of the checkpoint format.
struct Buckets {
  static constexpr uint32_t kMaxCount = 1024;

  // An id stands for an absent value, or for a number: a bucket's lower edge, an edge to
  // interpolate from, or a frequent value.
  enum class IdKind : uint64_t { kAbsent, kBucket, kEdge, kFrequent };
  // `hasher` is that of the slot's name, here and in AddIds.
  static Key KeyOf(IdKind kind, float number, const FeatureHasher& hasher);

  // `count` buckets with about equally many of `values` each, or fewer where values repeat.
  // `values` are a sample of the column, sorted and with no absent ones.
  static Buckets OfQuantiles(std::string column, std::span<const float> values, uint32_t count);
  // The default. Small data cannot fill many buckets, so it gets few edges and interpolates. In
  // both cases a frequent value, such as a list price, is told from its neighbours.
  static Buckets Fit(std::string column, std::span<const float> values, bool is_small_data);

  std::string slot_name() const { return column + ".buckets"; }
  // Of each bucket. That of the first is minus infinity.
  std::vector<float> LowerEdges() const;
  // Adds to the open slot of `samples`.
  void AddIds(float value, const FeatureHasher& hasher, Samples& samples) const;

  std::string column;
  std::vector<float> edges;  // Ascending. A bucket begins at each, and one lies below them all.
  // Piecewise-linear encoding: a value is the two edges around it, weighted by their nearness.
  bool interpolates = false;
  std::vector<float> frequent;  // Ascending. Each of these values has a further id.
  uint32_t count = 0;           // As the job asked for it, or 0.
  float scale = 1;              // Of its slot.
};

}  // namespace parashard
