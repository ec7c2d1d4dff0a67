#pragma once

// Sums by row, with no atomic additions, so that they have one order. The terms are sorted by row.
// Each aligned block of 32 that has only one row is summed first, and likewise each block of 32
// such blocks, and so on. A row's sum takes the largest blocks that it can, so even a row that has
// all of a million terms takes under 300 additions in turn.

#include "gpu/kernels/basics.h"

namespace parashard::kernels {

inline constexpr uint32_t kBlockBits = 5;
inline constexpr uint32_t kBlockLevels = 4;

// The floats of a sum: the gradient, and then a quad that begins with the shows and the clicks.
constexpr uint32_t SumSize(uint32_t dim) { return PaddedToFour(dim) + 4; }

// Items: numbers.
struct CountUp {
  PS_ANYWHERE void operator()(uint32_t item, uint32_t) const { numbers[item] = item; }

  uint32_t* numbers;
};

// Items: sorted indexes. Gives 1 for the first of each group of equals, but for the padding.
struct MarkGroups {
  PS_ANYWHERE void operator()(uint32_t i, uint32_t) const {
    marks[i] = sorted[i] != kNoIndex && (i == 0 || sorted[i] != sorted[i - 1]) ? 1 : 0;
  }

  const uint32_t* sorted;
  uint32_t* marks;
};

// Items: sorted indexes.
struct ListGroups {
  PS_ANYWHERE void operator()(uint32_t i, uint32_t) const {
    const uint32_t group = sorted[i] == kNoIndex ? kNoIndex : marks_so_far[i] - 1;
    if (group_of != nullptr) group_of[order[i]] = group;
    if (group == kNoIndex) return;
    if (i == 0 || sorted[i] != sorted[i - 1]) {
      starts[group] = i;
      distinct[group] = sorted[i];
    }
    if (i + 1 == count || sorted[i + 1] == kNoIndex) starts[group + 1] = i + 1;
  }

  const uint32_t* sorted;
  const uint32_t* order;
  const uint32_t* marks_so_far;
  uint32_t count;
  uint32_t* starts;
  uint32_t* distinct;
  uint32_t* group_of;  // By the places before the sort. May be null.
};

// Items: limits. Gives how many of `ascending` are below each.
struct CountBelow {
  PS_ANYWHERE void operator()(uint32_t item, uint32_t) const {
    uint32_t low = 0;
    for (uint32_t high = count; low < high;) {
      const uint32_t middle = low + (high - low) / 2;
      if (ascending[middle] < limits[item]) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    counts[item] = low;
  }

  const uint32_t* ascending;
  uint32_t count;
  const uint32_t* limits;
  uint32_t* counts;
};

// What each of a list of ids adds to its row's sum. The last quad is that of the counts.
struct Terms {
  PS_ANYWHERE Quad operator()(uint32_t id, uint32_t quad) const {
    const size_t source = sources != nullptr ? sources[id] : id;
    const float* row = values + source * (are_sums ? SumSize(dim) : dim);
    if (quad == QuadsOf(dim)) {
      if (are_sums) return Load(row + 4 * quad, 2, 0);
      return {1, clicks != nullptr ? clicks[source / sources_per_click] : 0};
    }
    Quad term{};
    term.Add(Load(row, dim, quad), weights != nullptr ? weights[id] : 1);
    return term;
  }

  const float* values;  // Sums, or else gradients, whose ids count one show each.
  uint32_t dim;
  bool are_sums;
  const uint32_t* sources;  // Each id's row of `values`, or null for its own number.
  const float* weights;     // For each id, or null for ones.
  const float* clicks;      // Null for none.
  uint32_t sources_per_click;
};

// The terms in sorted order, as level 0, and the sums of their blocks.
struct Blocks {
  PS_ANYWHERE Quad At(uint32_t level, uint32_t block, uint32_t quad) const {
    return level == 0 ? terms(order[block], quad) : *Sum(level, block, quad);
  }
  PS_ANYWHERE Quad* Sum(uint32_t level, uint32_t block, uint32_t quad) const {
    return sums[level - 1] + size_t{block} * QuadsOf(SumSize(terms.dim)) + quad;
  }

  Terms terms;
  const uint32_t* order;
  Quad* sums[kBlockLevels];
};

// Items: the whole blocks of a level. Lanes: the quads of a sum.
struct SumBlocks {
  PS_ANYWHERE void operator()(uint32_t block, uint32_t quad) const {
    const uint32_t bits = level * kBlockBits;
    const uint32_t index = sorted[block << bits];
    if (index == kNoIndex || index != sorted[((block + 1) << bits) - 1]) return;
    Quad sum{};
    for (uint32_t i = 0; i < 1U << kBlockBits; ++i) {
      sum.Add(blocks.At(level - 1, (block << kBlockBits) + i, quad));
    }
    *blocks.Sum(level, block, quad) = sum;
  }

  Blocks blocks;
  const uint32_t* sorted;
  uint32_t level;
};

// Items: groups. Lanes: the quads of a sum.
struct SumGroups {
  PS_ANYWHERE void operator()(uint32_t group, uint32_t quad) const {
    const uint32_t end = starts[group + 1];
    Quad sum{};
    for (uint32_t i = starts[group]; i < end;) {
      uint32_t level = 0;
      for (; level < kBlockLevels; ++level) {
        const uint32_t larger = 1U << ((level + 1) * kBlockBits);
        if ((i & (larger - 1)) != 0 || end - i < larger) break;
      }
      sum.Add(blocks.At(level, i >> (level * kBlockBits), quad));
      i += 1U << (level * kBlockBits);
    }
    Store(sum, sums + size_t{group} * SumSize(blocks.terms.dim), SumSize(blocks.terms.dim), quad);
  }

  Blocks blocks;
  const uint32_t* starts;
  float* sums;
};

// Items: sums. Lanes: their quads. Reports those that a server would refuse.
struct CheckSums {
  PS_ANYWHERE void operator()(uint32_t item, uint32_t quad) const {
    const Quad sum = Load(sums + size_t{item} * SumSize(dim), SumSize(dim), quad);
    bool is_sound =
        quad < QuadsOf(dim) || are_rows || (sum.values[1] >= 0 && sum.values[1] <= sum.values[0]);
    for (const float value : sum.values) is_sound &= value >= -largest && value <= largest;
    if (!is_sound) Report(fault, item);
  }

  const float* sums;
  uint32_t dim;
  float largest;
  bool are_rows;  // An imported row may have more clicks than shows.
  uint32_t* fault;
};

}  // namespace parashard::kernels
