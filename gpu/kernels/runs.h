#pragma once

// A deterministic segmented reduction of gradients by row, with no atomic additions. A step's ids
// are sorted by table and row, and the ids of one row form a "run", or segment.
//
// Each aligned block of 32 ids that has only one row is summed first, then each block of 32 such
// blocks, and so on. A run's sum uses the largest blocks that it can, so even a row with a million
// ids takes under 300 sequential additions.

#include <cmath>

#include "gpu/kernels/lookups.h"

namespace parashard::kernels {

inline constexpr uint32_t kBlockBits = 5;
inline constexpr uint32_t kBlockLevels = 3;

// The quads of a sum: the gradient, padded with zeros, and then the shows and the clicks.
constexpr uint32_t SumQuads(uint32_t dim) { return QuadsOf(dim) + 1; }

// One quad of a sum, and its counts.
struct Term {
  PS_HOST_DEVICE static Term Read(const Quad* sum, uint32_t quads, uint32_t quad) {
    return {sum[quad], sum[quads].values[0], sum[quads].values[1]};
  }
  PS_HOST_DEVICE void Write(Quad* sum, uint32_t quads, uint32_t quad) const {
    sum[quad] = gradient;
    if (quad == 0) sum[quads] = {{shows, clicks, 0, 0}};
  }
  PS_HOST_DEVICE void Add(const Term& more) {
    gradient.Add(more.gradient);
    shows += more.shows;
    clicks += more.clicks;
  }

  Quad gradient;
  float shows;
  float clicks;
};

// What each of a list of ids adds to its row's sum. The terms of a table's lists are numbered in
// turn. The ids of a bag share one term, unless they have weights.
struct Terms {
  PS_HOST_DEVICE uint32_t BagOf(uint32_t id) const {
    return bag_of != nullptr ? bag_of[id] : id / bag_size;
  }
  PS_HOST_DEVICE uint32_t NumberOf(uint32_t id) const {
    return first + (weights != nullptr ? id : BagOf(id));
  }
  PS_HOST_DEVICE float ClicksOf(uint32_t bag) const {
    return clicks != nullptr ? clicks[bag / bags_per_click] : 0;
  }
  PS_HOST_DEVICE Term At(uint32_t number, uint32_t quads, uint32_t quad) const {
    const uint32_t own = number - first;
    if (are_sums) return Term::Read(values + size_t{own} * (quads + 1), quads, quad);
    const uint32_t bag = weights != nullptr ? BagOf(own) : own;
    const Quad gradient = values[size_t{bag} * quads + quad];
    return {weights != nullptr ? gradient.Times(weights[own]) : gradient, 1, ClicksOf(bag)};
  }

  const Quad* values;  // A sum for each id, or a gradient for each bag, whose ids are a show each.
  bool are_sums;
  uint32_t bag_size = 1;
  const uint32_t* bag_of;  // Null if all bags have that size.
  const float* weights;    // For each id, or null for ones.
  const float* clicks;     // Null for none.
  uint32_t bags_per_click;
  uint32_t first;  // The number of its first term.
};

// Items: the ids of one list. Writes the pairs to sort: each id's row among those of all tables,
// and the number of its term. With a `peak`, it sets `may_overflow` unless all sums must be in
// range.
struct ListIds {
  PS_HOST_DEVICE void operator()(uint32_t id, uint32_t) const {
    const uint32_t index = indexes[id];
    if (peak != nullptr && index != kNoIndex && !IsInRange(id)) Report(faults->may_overflow, 1);
    rows[id] = first_row + std::min(index, row_count);
    numbers[id] = terms.NumberOf(id);
    if (id == 0) *kept_terms = terms;
  }

  PS_HOST_DEVICE bool IsInRange(uint32_t id) const {
    const float gradient = *peak != 0 ? std::bit_cast<float>(*peak) : kUsualGradient;
    const float weight = terms.weights != nullptr ? fabsf(terms.weights[id]) : 1;
    const float clicks = terms.clicks != nullptr ? terms.ClicksOf(terms.BagOf(id)) : 0;
    return gradient * weight <= largest_term && clicks >= 0 && clicks <= 1;
  }

  const uint32_t* indexes;
  Terms terms;
  uint32_t first_row;
  uint32_t row_count;  // The padding sorts as one more row of its table.
  const uint32_t* peak;
  float largest_term;
  uint32_t* rows;
  uint32_t* numbers;
  Terms* kept_terms;
  Faults* faults;
};

// One table's share of the sorted ids.
struct Runs {
  PS_HOST_DEVICE uint32_t IndexAt(uint32_t place) const { return rows[place] - first_row; }
  // The padding is in no run.
  PS_HOST_DEVICE bool Starts(uint32_t place) const {
    const uint32_t before = rows[place > 0 ? place - 1 : 0];
    return IndexAt(place) < row_count && (place == 0 || rows[place] != before);
  }
  // Most runs are short, so the search widens from the start.
  PS_HOST_DEVICE uint32_t EndOf(uint32_t start) const {
    const uint32_t row = rows[start];
    uint32_t reach = 1;
    while (reach < count - start && rows[start + reach] == row) reach *= 2;
    return PartitionPoint(start + reach / 2 + 1, std::min(start + reach, count),
                          [&](uint32_t place) { return rows[place] == row; });
  }

  PS_HOST_DEVICE Term TermAt(uint32_t place, uint32_t quad) const {
    const uint32_t number = numbers[place];
    const auto has_begun = [&](uint32_t list) { return lists[list].first <= number; };
    return lists[PartitionPoint(1, list_count, has_begun) - 1].At(number, quads, quad);
  }
  // `level` is 1 at least. The levels lie one after the other.
  PS_HOST_DEVICE Quad* Block(uint32_t level, uint32_t block) const {
    for (uint32_t lower = 1; lower < level; ++lower) block += count >> (lower * kBlockBits);
    return blocks + size_t{block} * (quads + 1);
  }

  // Adds the blocks [first, end) of a level in turn. The blocks of level 0 are the terms.
  PS_HOST_DEVICE void AddBlocks(uint32_t level, uint32_t first, uint32_t end, uint32_t quad,
                                Term& sum) const {
    if (level > 0) {
      const Quad* block = Block(level, first);
      PS_UNROLL(4)
      for (; first < end; ++first, block += quads + 1) sum.Add(Term::Read(block, quads, quad));
    } else {
      PS_UNROLL(1)
      for (; first < end; ++first) sum.Add(TermAt(first, quad));
    }
  }

  PS_HOST_DEVICE Term Sum(uint32_t start, uint32_t end, uint32_t quad) const {
    constexpr uint32_t kLast = (1U << kBlockBits) - 1;
    Term sum{};
    while (start < end) {
      uint32_t level = 0;
      for (; level < kBlockLevels; ++level) {
        const uint32_t larger = 1U << ((level + 1) * kBlockBits);
        if ((start & (larger - 1)) != 0 || end - start < larger) break;
      }
      const uint32_t bits = level * kBlockBits;
      const uint32_t first = start >> bits;
      // It stops where a larger block may begin.
      const uint32_t stop =
          level < kBlockLevels ? std::min(end >> bits, (first | kLast) + 1) : end >> bits;
      AddBlocks(level, first, stop, quad, sum);
      start = stop << bits;
    }
    return sum;
  }

  const uint32_t* rows;
  const uint32_t* numbers;
  uint32_t count;
  uint32_t first_row;
  uint32_t row_count;
  uint32_t quads;  // Of a gradient.
  const Terms* lists;
  uint32_t list_count;
  Quad* blocks;
};

// Items: the blocks of a level, and the part of one that may follow them. Lanes: quads.
struct SumBlocks {
  PS_HOST_DEVICE void operator()(uint32_t block, uint32_t quad) const {
    const uint32_t bits = level * kBlockBits;
    if (block >= runs.count >> bits) return;
    const uint32_t index = runs.IndexAt(block << bits);
    if (index == runs.row_count || index != runs.IndexAt(((block + 1) << bits) - 1)) return;
    Term sum{};
    runs.AddBlocks(level - 1, block << kBlockBits, (block + 1) << kBlockBits, quad, sum);
    sum.Write(runs.Block(level, block), runs.quads, quad);
  }

  Runs runs;
  uint32_t level;
};

// The rest is for a step that needs its distinct rows in a list.

// Items: sorted ids. Gives 1 where a run starts.
struct MarkRuns {
  PS_HOST_DEVICE void operator()(uint32_t place, uint32_t) const {
    marks[place] = runs.Starts(place) ? 1 : 0;
  }

  Runs runs;
  uint32_t* marks;
};

// One table's share of the inclusive sum of all tables' marks.
struct RunNumbers {
  // How many of the table's runs start before `place`.
  PS_HOST_DEVICE uint32_t Before(uint32_t place) const {
    return place == 0 ? 0 : marks_so_far[place - 1] - (is_first ? 0 : marks_so_far[-1]);
  }

  const uint32_t* marks_so_far;
  bool is_first;
};

// Items: sorted ids.
struct ListRuns {
  PS_HOST_DEVICE void operator()(uint32_t place, uint32_t) const {
    const uint32_t index = runs.IndexAt(place);
    const uint32_t run = index == runs.row_count ? kNoIndex : numbers.Before(place + 1) - 1;
    if (run_of != nullptr) run_of[runs.numbers[place]] = run;
    if (runs.Starts(place)) listed[run] = names[index];
  }

  Runs runs;
  RunNumbers numbers;
  const uint32_t* names;  // For each row, what is listed for it.
  uint32_t* listed;
  uint32_t* run_of;  // By the numbers of the terms. May be null.
};

// Items: limits. Gives how many runs have an index below each.
struct CountRuns {
  PS_HOST_DEVICE void operator()(uint32_t item, uint32_t) const {
    const auto is_below = [&](uint32_t place) { return runs.IndexAt(place) < limits[item]; };
    counts[item] = numbers.Before(PartitionPoint(0, runs.count, is_below));
  }

  Runs runs;
  RunNumbers numbers;
  const uint32_t* limits;
  uint32_t* counts;
};

// Items: sorted ids. Lanes: quads. Gives each run's sum, and reports those that a server would
// refuse.
struct SumRuns {
  PS_HOST_DEVICE void operator()(uint32_t place, uint32_t quad) const {
    if (!runs.Starts(place)) return;
    const uint32_t run = numbers.Before(place);
    const Term sum = runs.Sum(place, runs.EndOf(place), quad);
    sum.Write(sums + size_t{run} * (runs.quads + 1), runs.quads, quad);
    bool is_valid = sum.clicks >= 0 && sum.clicks <= sum.shows;
    for (const float value : sum.gradient.values) is_valid &= fabsf(value) <= largest;
    if (!is_valid) Report(faults->bad_sum, Pair{run, runs.IndexAt(place)}.word());
  }

  Runs runs;
  RunNumbers numbers;
  float largest;
  Quad* sums;
  Faults* faults;
};

}  // namespace parashard::kernels
