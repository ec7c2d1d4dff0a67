#pragma once

#include <exception>

#include "communicator/transport/calls/channel.h"

namespace parashard {

// The reply for what a user's `handler` returns or throws.
template <typename Handler>
absl::StatusOr<Message> ReplyOf(const Handler& handler) {
  try {
    PS_ASSIGN_OR_RETURN(Frames result, handler());
    return Message{.arrays = std::move(result)};
  } catch (const std::exception& error) {
    return absl::UnknownError(error.what());
  }
}

inline absl::StatusOr<Frames> ResultOf(absl::StatusOr<Message> reply, const Channel& channel) {
  if (!reply.ok()) return channel.Named(reply.status());
  return std::move(reply->arrays);
}

}  // namespace parashard
