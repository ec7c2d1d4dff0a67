#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "communicator/collective/messaging/wait_registry.h"
#include "communicator/mesh/mesh.h"

namespace parashard {

// Names one operation of a stream. They are numbered from 0, alike on all its ranks.
struct OperationId {
  StreamId stream;
  uint64_t operation = 0;
};

// Point-to-point messaging between ranks, over ordered channels. A message is a list of arrays, and
// waits in a FIFO mailbox for its stream and sender until the receiver takes it. This class knows
// which peers are gone and which streams are broken, and fails the waits that depend on them.
// Thread-safe.
class Mailboxes final : private Service {
 public:
  // The acknowledgement of a message. `result` is empty until the peer has the message, or never
  // will.
  struct Ack {
    uint32_t peer;
    std::optional<absl::Status> result;
  };
  using AckPtr = std::shared_ptr<Ack>;

  explicit Mailboxes(const Runtime& runtime);
  // Sends a Goodbye to the peers that this rank has been in contact with.
  ~Mailboxes() override;

  absl::Status Join(const PeerSettings& settings, const Interrupt& interrupt);

  // The arrays are not copied. With `ack_on_take`, the acknowledgement comes only once the peer has
  // taken the message, which lets a sender keep pace with a slow receiver.
  AckPtr Send(StreamId stream, uint32_t peer, Frames arrays, bool ack_on_take);
  absl::Status AwaitAcks(OperationId id, const std::vector<AckPtr>& acks);
  absl::StatusOr<Frames> Take(OperationId id, uint32_t peer, const Interrupt& interrupt = nullptr);

  // Records that this rank has taken all the messages of the operation.
  void SetCompleted(OperationId id);

  // OK unless the stream is broken at or before the operation.
  absl::Status Check(OperationId id);
  // The same, but it also fails if one of `peers` is gone without having completed the operation.
  absl::Status Check(OperationId id, const std::vector<uint32_t>& peers);
  // From now on, this rank learns if `peer` dies, and says goodbye to it.
  void Watch(uint32_t peer) { Open(peer).Connect(); }
  // Whether Take would return at once.
  bool CanTake(OperationId id, uint32_t peer);
  // Fails the stream from this operation on, on all of `members`.
  void Break(OperationId id, const std::vector<uint32_t>& members, const absl::Status& reason);

  Future<absl::StatusOr<Message>> QueryStalls(uint32_t peer, OperationId id, Seconds deadline);

  // Ends all waits here, now and later. The peers are not told yet.
  void Close();

  Mesh& mesh() { return mesh_; }
  const std::shared_ptr<WaitRegistry>& waits() const { return waits_; }

 private:
  struct QueuedMessage {
    Frames arrays;
    std::optional<Responder> unanswered;
  };
  struct Mailbox {
    std::condition_variable changed;
    std::map<uint32_t, std::deque<QueuedMessage>> messages;  // By peer.
    uint64_t completed = 0;
    uint64_t broken_from = 0;
    absl::Status why_broken;
  };

  void Handle(Request request) override;
  void Tick() override {}
  template <typename Content>
  Message Encode(Content content, Frames arrays = {}) const;
  Channel& Open(uint32_t peer);
  void SetGone(uint32_t peer, const absl::Status& reason);
  // These need the mutex.
  absl::Status CheckLocked(const Mailbox& mailbox, OperationId id) const;
  bool CanTakeLocked(Mailbox& mailbox, OperationId id, uint32_t peer) const;
  void SetBroken(OperationId id, const absl::Status& reason);

  const std::shared_ptr<WaitRegistry> waits_ = std::make_shared<WaitRegistry>();
  uint32_t world_size_ = 0;  // Set before the first request can come.
  std::mutex mutex_;
  std::map<StreamId, Mailbox> by_stream_;
  std::set<uint32_t> contacted_;
  std::map<uint32_t, absl::Status> gone_;
  // For the peers among them that said goodbye: how many operations each stream had completed.
  std::map<uint32_t, std::map<StreamId, uint64_t>> exited_;
  std::string first_error_;
  bool has_joined_ = false;
  bool is_closed_ = false;
  Mesh mesh_;
};

}  // namespace parashard
