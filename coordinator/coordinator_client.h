#pragma once

#include <optional>
#include <utility>

#include "common/flat.h"
#include "communicator/transport/calls/channel.h"
#include "proto/coordinator_generated.h"

namespace parashard {

// The client stub of a Coordinator. proto/coordinator.fbs says what each request does. The
// coordinator knows a member by its channel, and that channel's heartbeats keep the member alive.
//
// It has no state but the channel, which must outlive it. Thread-safe.
class CoordinatorClient {
 public:
  using Reply = Future<absl::StatusOr<Message>>;

  explicit CoordinatorClient(Channel& channel, proto::Service service = proto::Service::Coordinator)
      : channel_(channel), service_(service) {}

  // `Operation` is a member of CoordinatorOperation, such as proto::ArriveT.
  template <typename Operation>
  Reply Call(Operation operation, Frames arrays = {}, std::optional<Seconds> timeout = {}) const {
    return channel_.Start(service_, Encode(std::move(operation), std::move(arrays)), timeout);
  }
  template <typename Operation>
  void CallThen(Operation operation, Channel::ReplyCallback on_reply) const {
    channel_.Call(service_, Encode(std::move(operation), {}), std::move(on_reply));
  }

 private:
  template <typename Operation>
  static Message Encode(Operation operation, Frames arrays) {
    proto::CoordinatorRequestT request;
    request.operation.Set(std::move(operation));
    return {Pack(request), std::move(arrays)};
  }

  Channel& channel_;
  const proto::Service service_;
};

}  // namespace parashard
