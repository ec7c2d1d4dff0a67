#pragma once

#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "common/buffer.h"
#include "coordinator/membership.h"

namespace parashard {

// The `own` values of all trainers, joined in rank order. All trainers call this together.
template <typename Value>
absl::StatusOr<std::vector<Value>> GatherValues(Membership& membership, const std::string& label,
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

// Every trainer's `own`, in rank order.
template <typename Figures>
absl::StatusOr<std::vector<Figures>> GatherFigures(Membership& membership, const std::string& label,
                                                   const Figures& own) {
  return GatherValues<Figures>(membership, label, {&own, 1});
}

}  // namespace parashard
