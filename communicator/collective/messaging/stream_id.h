#pragma once

#include <compare>
#include <cstdint>

#include "proto/collective_generated.h"

namespace parashard {

// Names a stream, which is a sequence of operations that run in order: a group's collectives, or
// its sends from one rank to another. A device stream, whose data a device carries, has the rank
// that named it as its only end.
struct StreamId {
  static StreamId From(const proto::StreamName& name) {
    return {name.group(), name.sender(), name.receiver()};
  }
  proto::StreamName ToProto() const { return {group, sender, receiver}; }
  bool is_on_device() const { return sender >= 0 && receiver < 0; }
  auto operator<=>(const StreamId&) const = default;

  uint32_t group = 0;
  int32_t sender = -1;
  int32_t receiver = -1;
};

}  // namespace parashard
