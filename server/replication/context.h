#pragma once

#include "common/flat.h"
#include "communicator/transport/calls/liveness.h"
#include "coordinator/placement/member_channels.h"
#include "proto/replication_generated.h"
#include "server/partition_set/partition_set.h"

namespace parashard {

// What a server's replicas share. All of it outlives them.
struct ReplicationContext {
  // `Operation` is a member of ReplicationOperation.
  template <typename Operation>
  Message RequestFor(const Incarnation& receiver, Operation operation, Frames arrays) const {
    proto::ReplicationRequestT request;
    request.sender = self.member;
    request.receiver = receiver.member;
    request.receiver_run = receiver.run;
    request.operation.Set(std::move(operation));
    return {Pack(request), std::move(arrays)};
  }

  const Runtime& runtime;
  const ServerOptions& options;
  const Incarnation self;
  PartitionSet& partitions;
  Liveness& liveness;  // Of the clients.
  MemberChannels& channels;
  Executor& copier;  // Reads the files that go to learners.
};

}  // namespace parashard
