#pragma once

// The forward pass of an embedding bag, from ids to pooled rows, and the first step of its backward
// pass.

#include <cmath>

#include "gpu/kernels/rows.h"

namespace parashard::kernels {

// How a list of ids is split into bags. Offsets come from users, so whatever they are, these
// functions stay within the ids and the bags.
struct Bags {
  PS_HOST_DEVICE int64_t Offset(uint32_t bag) const {
    if (offsets == nullptr) return int64_t{bag} * size;
    return bag < count || has_last_offset ? offsets[bag] : ids;
  }
  PS_HOST_DEVICE uint32_t Start(uint32_t bag) const {
    return std::min<uint64_t>(Offset(bag), uint64_t{ids});
  }
  PS_HOST_DEVICE bool IsValid(uint32_t bag) const {
    return Offset(bag) <= Offset(bag + 1) && (bag > 0 || Offset(0) == 0) &&
           (bag + 1 < count || Offset(count) == ids);
  }
  PS_HOST_DEVICE uint32_t BagOf(uint32_t id) const {
    return PartitionPoint(1, count, [&](uint32_t bag) { return offsets[bag] <= id; }) - 1;
  }

  uint32_t ids;
  uint32_t count;
  uint32_t size = 1;  // Of each, if there are no offsets.
  const int64_t* offsets;
  bool has_last_offset;
};

// Items: ids. Reports those that are not among `keys`, which then count as padding. It also keeps
// what the backward pass needs of the user's tensors.
struct LocateKeys {
  PS_HOST_DEVICE void operator()(uint32_t item, uint32_t) const {
    indexes[item] = used == nullptr || item < *used ? Locate(ids[item * id_stride]) : kNoIndex;
    if (bag_of != nullptr) bag_of[item] = bags.BagOf(item);
    if (weights != nullptr) kept_weights[item] = weights[item];
    if (item == 0) *peak = 0;
  }

  PS_HOST_DEVICE uint32_t Locate(Key id) const {
    if (has_padding && id == padding) return kNoIndex;
    const uint64_t bucket = Mix(id) >> shift;
    const uint32_t end = bucket_starts[bucket + 1];
    for (uint32_t index = bucket_starts[bucket]; index < end; ++index) {
      if (keys[index] == id) return index;
    }
    Report(faults->unknown_id, id);
    Report(faults->has_unknown_id, 1);
    return kNoIndex;
  }

  const Key* ids;
  size_t id_stride;
  const uint32_t* used;  // How many of the ids there really are. Null for all.
  bool has_padding;
  Key padding;
  const Key* keys;                // By ascending hash.
  const uint32_t* bucket_starts;  // For each value of the hash's bits from `shift` up, and the end.
  int shift;
  Bags bags;
  const float* weights;  // May be null.
  uint32_t* indexes;
  uint32_t* bag_of;  // Null if the bags have no offsets.
  float* kept_weights;
  uint32_t* peak;  // For KeepGradients.
  Faults* faults;
};

// Items: bags. Lanes: quads. Reports bags whose offsets are wrong.
struct PoolBags {
  static constexpr uint32_t kAtOnce = 4;

  PS_HOST_DEVICE void operator()(uint32_t bag, uint32_t quad) const {
    const uint32_t end = bags.Start(bag + 1);
    Quad sum{};
    uint32_t count = 0;
    for (uint32_t first = bags.Start(bag); first < end; first += kAtOnce) {
      // The loads of several rows are under way together, and the additions keep their order.
      uint32_t places[kAtOnce];
      Quad loaded[kAtOnce];
      for (uint32_t i = 0; i < kAtOnce; ++i) {
        places[i] = first + i < end ? rows.places[first + i] : kNoIndex;
      }
      for (uint32_t i = 0; i < kAtOnce; ++i) loaded[i] = rows.At(places[i], quad);
      for (uint32_t i = 0; i < kAtOnce; ++i) {
        if (places[i] == kNoIndex) continue;
        sum.Add(weights != nullptr ? loaded[i].Times(weights[first + i]) : loaded[i]);
        ++count;
      }
    }
    if (shares != nullptr) {
      const float share = count > 0 ? 1.0F / count : 0;
      sum = sum.Times(share);
      if (quad == 0) shares[bag] = share;
    }
    Store(sum, pooled + size_t{bag} * width, width, quad);
    if (quad == 0 && bags.offsets != nullptr && !bags.IsValid(bag)) {
      Report(faults->bad_bag, Pair{bag, bags.ids}.word());
    }
  }

  RowView rows;
  Bags bags;
  const float* weights;  // For each id. Null for ones.
  float* shares;         // For a mean, it gets each bag's factor. Null for a sum.
  uint32_t width;        // Of a row of `pooled`.
  float* pooled;
  Faults* faults;
};

// A lookup's "peak" is its largest gradient magnitude. It is recorded only if it exceeds this,
// which spares ordinary gradients the atomic operation.
inline constexpr float kUsualGradient = 1024;

// Items: bags. Lanes: quads. Copies the gradients by pooled rows out of a user's tensor.
struct KeepGradients {
  PS_HOST_DEVICE void operator()(uint32_t bag, uint32_t quad) const {
    Quad gradient = Load(gradients + bag * row_stride, column_stride, dim, quad);
    if (shares != nullptr) gradient = gradient.Times(shares[bag]);
    Quad& place = kept[size_t{bag} * QuadsOf(dim) + quad];
    if (adds) gradient.Add(place);
    place = gradient;
    // As bits, magnitudes keep their order, and a NaN is above all.
    uint32_t largest = 0;
    for (const float value : gradient.values) {
      largest = std::max(largest, std::bit_cast<uint32_t>(value) & INT32_MAX);
    }
    if (largest > std::bit_cast<uint32_t>(float{kUsualGradient})) AtomicMax(*peak, largest);
  }

  const float* gradients;
  size_t row_stride;
  size_t column_stride;
  uint32_t dim;
  const float* shares;  // Null for a sum.
  bool adds;
  Quad* kept;
  uint32_t* peak;  // The bits of a float.
};

}  // namespace parashard::kernels
