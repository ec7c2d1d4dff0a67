#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "communicator/transport/calls/liveness.h"
#include "communicator/transport/calls/responder.h"
#include "communicator/transport/runtime.h"
#include "proto/coordinator_generated.h"

namespace parashard {

// What the groups and barriers of one coordinator share. Their replies go to an outbox, which the
// coordinator sends only after it has committed the changes that they tell of.
struct GroupContext {
  void Reply(const Responder& responder, absl::StatusOr<Message> reply) {
    outbox.emplace_back(responder, std::move(reply));
  }

  const Runtime& runtime;
  const Liveness& liveness;
  bool is_dirty = false;  // A group has changed since the last commit.
  // A barrier has completed since. Its replies need not wait for a store that is away.
  bool has_passed_barrier = false;
  std::vector<std::pair<Responder, absl::StatusOr<Message>>> outbox;
};

// The element-wise sum of arrays of doubles, added in the order given. They must be of one size.
Buffer SumOfDoubles(const Frames& arrays);

// A reusable, numbered barrier that gathers or sums a value from each rank. One number is open at a
// time. The last result is cached, so a rank whose reply was lost can ask again. Not thread-safe.
class Barrier {
 public:
  struct Arrival {
    std::string name;  // The member's, for errors.
    Frames value;      // One frame or none.
    Responder responder;
    Buffer reply_header;
  };

  Barrier(GroupContext& context, uint32_t size) : context_(context), size_(size) {}

  // Answers all ranks once the last has arrived. A rank that arrives twice counts once. Fails,
  // without answering `arrival`, if the ranks disagree on what the barrier is for.
  absl::Status Arrive(uint32_t rank, const proto::ArriveT& request, Arrival arrival);

  // Takes back the arrival of `rank`, if there is one, and answers it with `error`.
  void Withdraw(uint32_t rank, const absl::Status& error);

  // Fails the open barrier and all later ones with `error`.
  void Close(const absl::Status& error);

  // Whether it is time to tell the waiting ranks whom they wait for. The intervals double.
  bool TakeNoticeTurn();

  const std::map<uint32_t, Arrival>& arrivals() const { return arrivals_; }
  std::string purpose() const { return PurposeOf(request_); }

  // Only completed barriers are stored. Ranks that wait at the open one send their request again.
  // They may be further on than the stored barrier, which then skips ahead.
  void Encode(proto::JobStateT& state) const;
  void Restore(const proto::JobStateT& state);

 private:
  // Completes "waiting for trainer 1 ...", as in "to save".
  static std::string PurposeOf(const proto::ArriveT& request) {
    return request.label.empty() ? "at a barrier" : "to " + request.label;
  }
  void ReplyToAll(const absl::StatusOr<Message>& result);
  void Reply(const Arrival& arrival, absl::StatusOr<Message> result);

  GroupContext& context_;
  const uint32_t size_;
  uint64_t number_ = 0;                   // Of the open barrier.
  proto::ArriveT request_;                // What its arrivals agree on.
  std::map<uint32_t, Arrival> arrivals_;  // By rank, like the observers.
  std::map<uint32_t, Arrival> observers_;
  absl::StatusOr<Message> last_result_ = Message();
  absl::Status closed_;
  bool may_be_behind_ = false;
  Seconds next_notice_{0};
  Seconds notice_interval_{0};
};

}  // namespace parashard
