#pragma once

#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "common/buffer.h"
#include "coordinator/membership.h"

namespace parashard {

// An all-gather through the coordinator. Returns all trainers' `own` values, joined in rank order.
template <typename Value>
absl::StatusOr<std::vector<Value>> GatherMany(Membership& membership, const std::string& label,
                                              std::span<const Value> own) {
  static_assert(std::is_trivially_copyable_v<Value>);
  PS_ASSIGN_OR_RETURN(const auto all, membership.Gather(label, Buffer::CopyOf<Value>(own).view()));
  std::vector<Value> values;
  for (const std::string& bytes : all) {
    const size_t first = values.size();
    const size_t count = bytes.size() / sizeof(Value);
    values.resize(first + count);
    bytes.copy(reinterpret_cast<char*>(values.data() + first), count * sizeof(Value));
  }
  return values;
}

// The same for one value from each trainer.
template <typename Value>
absl::StatusOr<std::vector<Value>> GatherOne(Membership& membership, const std::string& label,
                                             const Value& own) {
  return GatherMany<Value>(membership, label, {&own, 1});
}

// Whether trainers wait to be taken in. All trainers get the same answer.
inline absl::StatusOr<bool> AgreeOnNewcomers(Membership& membership) {
  PS_ASSIGN_OR_RETURN(const auto seen, GatherOne(membership, "look for new trainers",
                                                 uint8_t{membership.has_newcomers()}));
  return seen[0] != 0;
}

}  // namespace parashard
