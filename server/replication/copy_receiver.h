#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "communicator/transport/calls/responder.h"
#include "server/replication/context.h"

namespace parashard {

// Makes a server's new replicas from what CopySenders send, and gets rid of its old ones. All that
// happens on a thread of its own, in the order of the calls, so no request waits for it.
// Thread-safe.
class CopyReceiver {
 public:
  CopyReceiver(const ReplicationContext& context, Cancellation& failure)
      : context_(context), failure_(failure), executor_(context.options.new_executor()) {}

  // Abandons all work, and closes the partitions that it has.
  void Stop();

  // Removes a replica from memory and from the folder. `partition` is null if it is closed.
  void Discard(uint32_t id, std::unique_ptr<Partition> partition);

  // From now on takes the copy that has this `learner_since`, or none with 0. The server must not
  // hold the partition, unless it has taken it from here.
  void Expect(uint32_t id, uint64_t learner_since);

  // Makes an empty partition, which Take then gives for `reset_in`. `failure` is as in LastLoad.
  void CreateEmpty(uint32_t id, uint64_t reset_in, std::string failure);

  void Receive(const proto::CopyPieceT& piece, Request request);

  // The partition, if that copy is complete and has not been taken.
  std::unique_ptr<Partition> Take(uint32_t id, uint64_t learner_since);

 private:
  struct Copy {
    uint64_t learner_since = 0;
    uint64_t pieces = 0;
    absl::Status status;
    std::optional<PartitionStore::Incoming> incoming;
    std::string file_name;
    std::unique_ptr<WritableFile> file;
  };

  absl::Status Write(Copy& copy, const proto::CopyPieceT& piece, const Frames& bytes);
  void Remove(uint32_t id, std::unique_ptr<Partition> partition);

  const ReplicationContext& context_;
  Cancellation& failure_;
  std::map<uint32_t, Copy> copies_;  // By partition. Only for the executor.
  std::mutex mutex_;
  // By partition and `learner_since`. Those that are being discarded have 0 there.
  std::map<std::pair<uint32_t, uint64_t>, std::unique_ptr<Partition>> partitions_;
  const std::unique_ptr<Executor> executor_;
};

}  // namespace parashard
