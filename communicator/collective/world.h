#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "communicator/collective/group.h"
#include "communicator/collective/messaging/participants.h"
#include "communicator/collective/messaging/peer_monitor.h"

namespace parashard {

// One process's part in a job of ranks, and the owner of its groups. Thread-safe.
class World {
 public:
  // Returns when all ranks have joined. `tuning` is not part of the API.
  static absl::StatusOr<std::unique_ptr<World>> Join(const Runtime& runtime,
                                                     const PeerSettings& settings,
                                                     const Interrupt& interrupt = nullptr,
                                                     const CollectiveTuning& tuning = {});

  // Fails the operations that have not completed. Ranks that still need this one get an error, and
  // the others go on.
  ~World();

  // The group of all ranks, whose id is 0.
  Group& all() const { return *all_; }

  // A collective of all ranks, members or not, which must name the same ones in any order.
  absl::StatusOr<Group*> NewGroup(std::vector<int64_t> ranks, const Interrupt& interrupt = nullptr);

  absl::StatusOr<Group*> Find(uint32_t id);

  // Fails all operations here, now and later.
  void Abort() { mailboxes_.Close(); }

  // Not part of the API:

  // A name that no other stream of the job has, for operations that a device carries.
  StreamId NewDeviceStream() { return {device_streams_++, all_->rank()}; }
  // `members` are global ranks, this one among them. The monitor must end before the world.
  PeerMonitor Watch(StreamId device_stream, std::vector<uint32_t> members) {
    return {mailboxes_, device_stream, std::move(members)};
  }

  // Fails the collectives of all(), on all ranks, now and later.
  void Break(const absl::Status& reason) { mailboxes_.Break({}, all_->ranks(), reason); }

 private:
  World(const Runtime& runtime, const CollectiveTuning& tuning)
      : mailboxes_(runtime), tuning_(tuning) {}

  Mailboxes mailboxes_;
  const CollectiveTuning tuning_;
  std::unique_ptr<Group> all_;
  std::atomic<uint32_t> device_streams_ = 0;
  std::mutex making_group_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Group>> groups_;
};

}  // namespace parashard
