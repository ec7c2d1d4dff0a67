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
absl::Status Land(const Operation& operation, const Routes& routes, size_t offset, size_t length,
                  Arrive arrive) {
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
  Pipeline(const Participants& party, const Operation& operation, Routes routes)
      : party_(party),
        operation_(operation),
        routes_(std::move(routes)),
        piece_(std::max(party.tuning.step_bytes / std::min<size_t>(party.size() - 1, 8), kLine) /
               kLine * kLine) {}

  absl::Status Run() {
    size_t longest = 0;
    for (const auto* list : {&routes_.send, &routes_.receive, &routes_.relay, &routes_.collect}) {
      for (const Buffer& route : *list) longest = std::max(longest, route.size());
    }
    const size_t pieces = (longest + piece_ - 1) / piece_;
    // What is sent in one step is taken in the next, so all ranks use each link in the same order.
    for (size_t step = 0; step < pieces + 2; ++step) {
      Receipts& receipts = receipts_[step % receipts_.size()];
      PS_RETURN_IF_ERROR(party_.post.AwaitReceipts(party_.turn, std::exchange(receipts, {})));
      Send(routes_.send, step, receipts);
      if (step < 1) continue;
      PS_RETURN_IF_ERROR(Land(operation_, routes_, (step - 1) * piece_, piece_, [&](size_t member) {
        return member == party_.self ? Piece(routes_.send[member], step - 1) : Take(member);
      }));
      Send(routes_.relay, step - 1, receipts);
      if (step >= 2) PS_RETURN_IF_ERROR(Collect(step - 2));
    }
    for (const Receipts& receipts : receipts_) {
      PS_RETURN_IF_ERROR(party_.post.AwaitReceipts(party_.turn, receipts));
    }
    return absl::OkStatus();
  }

 private:
  using Receipts = std::vector<Mailboxes::ReceiptPtr>;
  static constexpr size_t kLine = 64;

  Buffer Piece(const Buffer& route, size_t index) const {
    return route.Clip(index * piece_, piece_);
  }

  // Each member starts with its neighbour, so that they do not all send to one at once.
  void Send(const std::vector<Buffer>& routes, size_t index, Receipts& receipts) const {
    for (size_t distance = 1; distance < party_.size(); ++distance) {
      const size_t member = (party_.self + distance) % party_.size();
      const Buffer piece = Piece(routes[member], index);
      if (piece.size() == 0) continue;
      receipts.push_back(
          party_.post.Send(party_.turn.stream, party_.members[member], {piece}, /*is_paced=*/true));
    }
  }

  absl::StatusOr<Buffer> Take(size_t member) const {
    PS_ASSIGN_OR_RETURN(const Frames letter, party_.post.Take(party_.turn, party_.members[member]));
    return Buffer::Join(letter);
  }

  absl::Status Collect(size_t index) const {
    for (size_t member = 0; member < party_.size(); ++member) {
      const Buffer place = Piece(routes_.collect[member], index);
      if (place.size() == 0) continue;
      PS_ASSIGN_OR_RETURN(const Buffer piece, Take(member));
      if (piece.size() != place.size()) return absl::DataLossError("a rank sent the wrong length");
      piece.CopyTo(place);
    }
    return absl::OkStatus();
  }

  const Participants& party_;
  const Operation& operation_;
  const Routes routes_;
  const size_t piece_;
  // A member is at most this many steps ahead of those it sends to.
  std::array<Receipts, 4> receipts_;
};

absl::Status Move(const Participants& party, const Operation& operation,
                  const Agreement& agreement) {
  // A pair is in the order of sender and receiver.
  const size_t root = operation.has_root()
                          ? std::ranges::find(party.members, operation.peer) - party.members.begin()
                          : 0;
  const bool spreads =
      !agreement.inputs && (operation.kind == Kind::kReduce || operation.kind == Kind::kAllReduce ||
                            operation.kind == Kind::kBroadcast);
  Routes routes =
      (spreads ? Routes::Spread : Routes::Direct)(operation, party.size(), party.self, root);
  if (!agreement.inputs) return Pipeline(party, operation, std::move(routes)).Run();
  return Land(operation, routes, 0, SIZE_MAX, [&](size_t member) -> absl::StatusOr<Buffer> {
    const Frames& inputs = (*agreement.inputs)[member];
    return inputs.size() == 1 || inputs.size() == party.size() ? InputFor(inputs, party.self)
                                                               : Buffer();
  });
}

}  // namespace

absl::Status Perform(const Participants& party, Operation operation, const std::string& what) {
  PS_RETURN_IF_ERROR(party.post.Check(party.turn));
  DetachInputs(operation, party.self,
               [](const Buffer& input) { return Buffer::CopyOf(input.view()); });
  const absl::StatusOr<Agreement> agreement = Agree(party, operation, what);
  absl::Status moved = agreement.status();
  if (moved.ok() && agreement->verdict.ok()) moved = Move(party, operation, *agreement);
  if (moved.ok()) {
    party.post.SetCompleted(party.turn);
    return agreement->verdict;
  }
  absl::Status failure = party.post.Check(party.turn);
  // Whoever broke the stream may not have lived to tell all. Those who wait for an agreement find
  // that out by asking, but those in a pipeline must be told again.
  if (!failure.ok() && (!agreement.ok() || absl::IsCancelled(failure))) return failure;
  failure.Update(At(what, moved));
  party.post.Break(party.turn, party.members, failure);
  return failure;
}

}  // namespace parashard
