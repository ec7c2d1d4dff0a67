#pragma once

// From ids to rows.

#include "common/hash.h"
#include "gpu/kernels/basics.h"

namespace parashard::kernels {

// Items: ids. Reports those that are not among `keys`.
struct LocateKeys {
  PS_ANYWHERE void operator()(uint32_t item, uint32_t) const {
    const Key id = ids[item];
    indexes[item] = kNoIndex;
    if (has_padding && id == padding) return;
    const uint64_t bucket = Mix(id) >> shift;
    for (uint32_t index = bucket_starts[bucket]; index < bucket_starts[bucket + 1]; ++index) {
      if (keys[index] != id) continue;
      indexes[item] = index;
      return;
    }
    Report(fault, item);
  }

  const Key* ids;
  bool has_padding;
  Key padding;
  const Key* keys;                // By ascending hash.
  const uint32_t* bucket_starts;  // For each value of the hash's bits from `shift` up, and the end.
  int shift;
  uint32_t* indexes;
  uint32_t* fault;
};

// Items: indexes.
struct TakeValues {
  PS_ANYWHERE void operator()(uint32_t item, uint32_t) const {
    taken[item] = values[indexes[item]];
  }

  const uint32_t* values;
  const uint32_t* indexes;
  uint32_t* taken;
};

// Items: places of whole rows. Lanes: quads.
struct GatherWeights {
  PS_ANYWHERE void operator()(uint32_t item, uint32_t quad) const {
    const auto& tail = reinterpret_cast<const RowTail*>(rows[item] + rows.stride)[-1];
    const bool is_zero = zeros_for_missing && tail.is_admitted == 0;
    Store(is_zero ? Quad{} : Load(rows[item], dim, quad), weights + size_t{item} * dim, dim, quad);
  }

  RowView rows;
  uint32_t dim;
  bool zeros_for_missing;
  float* weights;
};

// Items: bags. Reports those whose bounds do not cut the ids into runs, from the first to the last.
struct CheckBounds {
  PS_ANYWHERE void operator()(uint32_t bag, uint32_t) const {
    const bool is_sound = bounds[bag] <= bounds[bag + 1] && (bag > 0 || bounds[0] == 0) &&
                          (bag + 1 < bags || bounds[bags] == ids);
    if (!is_sound) Report(fault, bag);
  }

  const int64_t* bounds;
  uint32_t bags;
  uint32_t ids;
  uint32_t* fault;
};

// Items: bags. Gives each id its bag, and if there are `shares`, its part in the bag's mean.
struct DescribeBags {
  PS_ANYWHERE void operator()(uint32_t bag, uint32_t) const {
    uint32_t count = 0;
    for (int64_t id = bounds[bag]; id < bounds[bag + 1]; ++id) {
      bag_of[id] = bag;
      count += indexes[id] != kNoIndex ? 1 : 0;
    }
    if (shares == nullptr) return;
    const float share = count > 0 ? 1.0F / count : 0;
    for (int64_t id = bounds[bag]; id < bounds[bag + 1]; ++id) shares[id] = share;
  }

  const int64_t* bounds;
  const uint32_t* indexes;
  uint32_t* bag_of;
  float* shares;
};

// Items: bags. Lanes: quads.
struct PoolBags {
  PS_ANYWHERE void operator()(uint32_t bag, uint32_t quad) const {
    const uint32_t end = bounds != nullptr ? bounds[bag + 1] : bag + 1;
    Quad sum{};
    for (uint32_t id = bounds != nullptr ? bounds[bag] : bag; id < end; ++id) {
      if (rows.has(id)) sum.Add(Load(rows[id], dim, quad), weights != nullptr ? weights[id] : 1);
    }
    Store(sum, pooled + size_t{bag} * dim, dim, quad);
  }

  RowView rows;
  uint32_t dim;
  const int64_t* bounds;  // Null if each id is a bag.
  const float* weights;   // Null for ones.
  float* pooled;
};

}  // namespace parashard::kernels
