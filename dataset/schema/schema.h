#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace parashard {

// Checkpoints store these numbers and hash these names.
enum class TimePart : uint8_t { kMinute, kHour, kWeekday, kDay, kWeek, kMonth, kYear };
inline constexpr std::string_view kTimePartNames[] = {"minute", "hour",  "weekday", "day",
                                                      "week",   "month", "year"};

// A sparse feature: each sample has any number of weighted ids in it.
struct Slot {
  bool operator==(const Slot&) const = default;

  std::string name;
  std::string name_space;  // Slots that share one share their rows.
  bool mean = false;       // Divide the weights by the number of ids.
  // In a csv cell: what stands between ids, and between an id and its weight. May be empty.
  std::string separator;
  std::string weight_separator;
  uint32_t last = 0;           // Not 0: the model sees only so many ids, from the end.
  std::vector<TimePart> time;  // Not empty: a cell is a time, and these parts are its ids.
  float scale = 1;             // Multiplies the weights. Only a derived slot has another.
};

// A dense slot makes a column for each of its values: "size[0]" and "size[1]", or just "price".
struct DenseSlot {
  std::string name;
  uint32_t width = 1;
};

// The features that a model reads, in order. Names are in lower case.
struct Schema {
  // The first way in which this differs from `expected`, as in `has no column "site"`.
  std::optional<std::string> DifferenceFrom(const Schema& expected) const;
  bool operator==(const Schema&) const = default;

  bool HasSlot(const std::string& name) const;

  void AddDenseSlot(const DenseSlot& slot);
  std::vector<DenseSlot> DenseSlots() const;

  // A name that is also a slot's is that of a csv column which is read both as ids and as numbers.
  std::vector<std::string> dense;
  std::vector<Slot> slots;
};

}  // namespace parashard
