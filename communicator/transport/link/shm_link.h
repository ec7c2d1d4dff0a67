#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "communicator/transport/link/link.h"
#include "communicator/transport/link/shared_memory.h"
#include "proto/link_generated.h"

namespace parashard {

// A link through shared memory. A frame from Allocate is sent by its offset, and other frames are
// copied once. A message is published only when it is whole, so a sender's death leaves no part of
// one. Two pipes wake a receiver that sleeps, and tell each side of the other's end.
class ShmLink final : public Link {
 public:
  // For the client, which sends `offer` to the server.
  static absl::StatusOr<std::unique_ptr<ShmLink>> Create(proto::LinkOfferT& offer);
  // For the server. This fails unless the system lets it open the descriptors of `client_process`,
  // which takes the same user.
  static absl::StatusOr<std::unique_ptr<ShmLink>> Accept(int client_process,
                                                         const proto::LinkOfferT& offer);

  bool Enqueue(std::span<const Buffer> frames, const std::shared_ptr<void>& held) override;
  void Flush() override;
  Buffer Allocate(size_t bytes) override;
  bool Receive(bool is_signaled, Deliver deliver) override;
  int descriptor() const override { return own_bell_.get(); }
  bool is_in_memory() const override { return true; }
  bool RequestSignal(bool is_wanted) override;

 private:
  ShmLink(std::shared_ptr<SharedMemory> memory, bool is_server, Descriptor own_bell,
          Descriptor peer_bell);

  // Gives nothing if the message is malformed.
  std::optional<Frames> ReadMessage(uint32_t page) const;

  const std::shared_ptr<SharedMemory> memory_;
  SharedQueue& out_;
  SharedQueue& in_;
  const Descriptor own_bell_;
  const Descriptor peer_bell_;
  const ClosedInForks closes_peer_bell_;  // Or a child would hide this process's end.
  std::vector<Descriptor> offered_;       // What the server has yet to open.
  std::atomic<uint32_t> read_{0};
  std::mutex send_mutex_;
  uint32_t written_ = 0;
  BlockAllocator allocator_;
};

}  // namespace parashard
