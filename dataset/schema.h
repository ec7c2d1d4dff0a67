#pragma once

#include <optional>
#include <string>
#include <vector>

namespace parashard {

// A sparse feature: each sample has any number of weighted ids in it.
struct Slot {
  bool operator==(const Slot&) const = default;

  std::string name;
  std::string name_space;  // Slots that share one share their rows.
  bool mean = false;       // Divide the weights by the number of ids.
  // In a csv cell: what stands between ids, and between an id and its weight. May be empty.
  std::string separator;
  std::string weight_separator;
};

// The features that a model reads, in order. Names are in lower case.
struct Schema {
  // The first way in which this differs from `expected`, as in `has no column "site"`.
  std::optional<std::string> DifferenceFrom(const Schema& expected) const;
  bool operator==(const Schema&) const = default;

  std::vector<std::string> dense;
  std::vector<Slot> slots;
};

}  // namespace parashard
