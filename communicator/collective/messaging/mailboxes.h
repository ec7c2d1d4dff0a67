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

#include "communicator/collective/messaging/waits.h"
#include "communicator/mesh/mesh.h"

namespace parashard {

// One operation of a stream. They are numbered from 0, alike on all its ranks.
struct Turn {
  StreamId stream;
  uint64_t operation = 0;
};

// Carries a rank's letters: lists of arrays that each peer takes, for each stream, in the order
// they were sent. It knows which peers are gone and which streams are broken, and ends the waits
// that depend on them. Thread-safe.
class Mailboxes final : private Service {
 public:
  // Of a letter that was sent: nothing until its peer has it, or never will.
  struct Receipt {
    uint32_t peer;
    std::optional<absl::Status> outcome;
  };
  using ReceiptPtr = std::shared_ptr<Receipt>;

  explicit Mailboxes(const Runtime& runtime);
  // Says goodbye to the peers that it has dealt with.
  ~Mailboxes() override;

  absl::Status Join(const PeerSettings& settings, const Interrupt& interrupt);

  // The arrays are not copied. A paced letter's receipt comes only once it has been taken.
  ReceiptPtr Send(StreamId stream, uint32_t peer, Frames arrays, bool is_paced);
  absl::Status AwaitReceipts(Turn turn, const std::vector<ReceiptPtr>& receipts);
  absl::StatusOr<Frames> Take(Turn turn, uint32_t peer, const Interrupt& interrupt = nullptr);

  // This rank has taken all the letters of `turn`.
  void SetCompleted(Turn turn);

  // OK unless the turn's stream is broken by then.
  absl::Status Check(Turn turn);
  // The same, but it also fails if one of `peers` is gone without having completed the turn.
  absl::Status Check(Turn turn, const std::vector<uint32_t>& peers);
  // From now on, this rank learns if `peer` dies, and says goodbye to it.
  void Watch(uint32_t peer) { Open(peer).Connect(); }
  // Whether Take would return at once.
  bool HasNews(Turn turn, uint32_t peer);
  // Fails the stream from `turn` on, on all of `members`.
  void Break(Turn turn, const std::vector<uint32_t>& members, const absl::Status& reason);

  Future<absl::StatusOr<Message>> Ask(uint32_t peer, Turn turn, Seconds deadline);

  // Ends all waits here, now and later. The peers are not told yet.
  void Close();

  Mesh& mesh() { return mesh_; }
  const std::shared_ptr<Waits>& waits() const { return waits_; }

 private:
  struct Letter {
    Frames arrays;
    std::optional<Responder> unanswered;
  };
  struct Mailbox {
    std::condition_variable changed;
    std::map<uint32_t, std::deque<Letter>> letters;  // By peer.
    uint64_t completed = 0;
    uint64_t broken_from = 0;
    absl::Status why_broken;
  };

  void Handle(Request request) override;
  void Tick() override {}
  template <typename Content>
  Message Wrap(Content content, Frames arrays = {}) const;
  Channel& Open(uint32_t peer);
  void SetGone(uint32_t peer, const absl::Status& reason);
  // These need the mutex.
  absl::Status CheckLocked(const Mailbox& mailbox, Turn turn) const;
  bool HasNewsLocked(Mailbox& mailbox, Turn turn, uint32_t peer) const;
  void SetBroken(Turn turn, const absl::Status& reason);

  const std::shared_ptr<Waits> waits_ = std::make_shared<Waits>();
  uint32_t world_size_ = 0;  // Set before the first request can come.
  std::mutex mutex_;
  std::map<StreamId, Mailbox> mailboxes_;
  std::set<uint32_t> acquaintances_;
  std::map<uint32_t, absl::Status> gone_;
  // Of those among them that said goodbye: how many operations each stream had completed.
  std::map<uint32_t, std::map<StreamId, uint64_t>> exited_;
  std::string trouble_;
  bool has_joined_ = false;
  bool is_closed_ = false;
  Mesh mesh_;
};

}  // namespace parashard
