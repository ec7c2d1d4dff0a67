#include "communicator/collective/algorithms/transfer.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "communicator/collective/algorithms/agreement.h"
#include "communicator/collective/algorithms/combine.h"
#include "communicator/collective/algorithms/routes.h"

namespace parashard {
namespace {

using Kind = Operation::Kind;

// Ends the first hop for the bytes at `offset`. `arrive(member)` gives that member's.
template <typename Arrive>
absl::Status ReceiveFirstHop(const Operation& operation, const Routes& routes, size_t offset,
                             size_t length, Arrive arrive) {
  Frames parts;
  for (size_t member = 0; member < routes.receive.size(); ++member) {
    const Buffer place = routes.reduced.value_or(routes.receive[member]).Clip(offset, length);
    if (place.size() == 0) continue;
    PS_ASSIGN_OR_RETURN(Buffer part, arrive(member));
    if (part.size() != place.size()) return absl::DataLossError("a rank sent the wrong length");
    routes.reduced ? parts.push_back(std::move(part)) : part.CopyTo(place);
  }
  if (!parts.empty()) {
    Combine(operation.inputs[0].type, operation.op, parts, routes.reduced->Clip(offset, length));
  }
  return absl::OkStatus();
}

// Moves all routes a piece at a time, so that sending, receiving and reducing overlap, and each
// piece is still in the cache when it is used.
class Pipeline {
 public:
  Pipeline(const Participants& participants, const Operation& operation, Routes routes)
      : participants_(participants),
        operation_(operation),
        routes_(std::move(routes)),
        piece_(
            std::max(participants.tuning.step_bytes / std::min<size_t>(participants.size() - 1, 8),
                     kLine) /
            kLine * kLine) {}

  absl::Status Run() {
    size_t longest = 0;
    for (const auto* list : {&routes_.send, &routes_.receive, &routes_.relay, &routes_.collect}) {
      for (const Buffer& route : *list) longest = std::max(longest, route.size());
    }
    const size_t pieces = (longest + piece_ - 1) / piece_;
    // What is sent in one step is taken in the next, so all ranks use each link in the same order.
    for (size_t step = 0; step < pieces + 2; ++step) {
      Acks& acks = acks_[step % acks_.size()];
      PS_RETURN_IF_ERROR(
          participants_.mailboxes.AwaitAcks(participants_.operation_id, std::exchange(acks, {})));
      Send(routes_.send, step, acks);
      if (step < 1) continue;
      PS_RETURN_IF_ERROR(
          ReceiveFirstHop(operation_, routes_, (step - 1) * piece_, piece_, [&](size_t member) {
            return member == participants_.self ? Piece(routes_.send[member], step - 1)
                                                : Take(member);
          }));
      Send(routes_.relay, step - 1, acks);
      if (step >= 2) PS_RETURN_IF_ERROR(Collect(step - 2));
    }
    for (const Acks& acks : acks_) {
      PS_RETURN_IF_ERROR(participants_.mailboxes.AwaitAcks(participants_.operation_id, acks));
    }
    return absl::OkStatus();
  }

 private:
  using Acks = std::vector<Mailboxes::AckPtr>;
  static constexpr size_t kLine = 64;

  Buffer Piece(const Buffer& route, size_t index) const {
    return route.Clip(index * piece_, piece_);
  }

  // Each member starts with its neighbour, so that they do not all send to one at once.
  void Send(const std::vector<Buffer>& routes, size_t index, Acks& acks) const {
    for (size_t distance = 1; distance < participants_.size(); ++distance) {
      const size_t member = (participants_.self + distance) % participants_.size();
      const Buffer piece = Piece(routes[member], index);
      if (piece.size() == 0) continue;
      acks.push_back(participants_.mailboxes.Send(participants_.operation_id.stream,
                                                  participants_.members[member], {piece},
                                                  /*ack_on_take=*/true));
    }
  }

  absl::StatusOr<Buffer> Take(size_t member) const {
    PS_ASSIGN_OR_RETURN(
        const Frames message,
        participants_.mailboxes.Take(participants_.operation_id, participants_.members[member]));
    return Buffer::Join(message);
  }

  absl::Status Collect(size_t index) const {
    for (size_t member = 0; member < participants_.size(); ++member) {
      const Buffer place = Piece(routes_.collect[member], index);
      if (place.size() == 0) continue;
      PS_ASSIGN_OR_RETURN(const Buffer piece, Take(member));
      if (piece.size() != place.size()) return absl::DataLossError("a rank sent the wrong length");
      piece.CopyTo(place);
    }
    return absl::OkStatus();
  }

  const Participants& participants_;
  const Operation& operation_;
  const Routes routes_;
  const size_t piece_;
  // A member is at most this many steps ahead of what its receivers have taken. Unlike a
  // SendWindow, this counts steps to all peers at once, and a wait for it ends if the stream
  // breaks.
  std::array<Acks, 4> acks_;
};

absl::Status Move(const Participants& participants, const Operation& operation,
                  const Agreement& agreement) {
  // A pair is in the order of sender and receiver.
  const size_t root =
      operation.has_root()
          ? std::ranges::find(participants.members, operation.peer) - participants.members.begin()
          : 0;
  const bool is_segmented =
      !agreement.inputs && (operation.kind == Kind::kReduce || operation.kind == Kind::kAllReduce ||
                            operation.kind == Kind::kBroadcast);
  Routes routes = (is_segmented ? Routes::Segmented : Routes::Direct)(
      operation, participants.size(), participants.self, root);
  if (!agreement.inputs) return Pipeline(participants, operation, std::move(routes)).Run();
  return ReceiveFirstHop(operation, routes, 0, SIZE_MAX,
                         [&](size_t member) -> absl::StatusOr<Buffer> {
                           const Frames& inputs = (*agreement.inputs)[member];
                           return inputs.size() == 1 || inputs.size() == participants.size()
                                      ? InputFor(inputs, participants.self)
                                      : Buffer();
                         });
}

}  // namespace

absl::Status Perform(const Participants& participants, Operation operation,
                     const std::string& what) {
  PS_RETURN_IF_ERROR(participants.mailboxes.Check(participants.operation_id));
  DetachInputs(operation, participants.self,
               [](const Buffer& input) { return Buffer::CopyOf(input.view()); });
  const absl::StatusOr<Agreement> agreement = Agree(participants, operation, what);
  absl::Status moved = agreement.status();
  if (moved.ok() && agreement->status.ok()) moved = Move(participants, operation, *agreement);
  if (moved.ok()) {
    participants.mailboxes.SetCompleted(participants.operation_id);
    return agreement->status;
  }
  absl::Status failure = participants.mailboxes.Check(participants.operation_id);
  // Whoever broke the stream may not have lived to tell all. Those who wait for an agreement find
  // that out by asking, but those in a pipeline must be told again.
  if (!failure.ok() && (!agreement.ok() || absl::IsCancelled(failure))) return failure;
  failure.Update(AtSubject(what, moved));
  participants.mailboxes.Break(participants.operation_id, participants.members, failure);
  return failure;
}

}  // namespace parashard
