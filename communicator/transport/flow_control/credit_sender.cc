#include "communicator/transport/flow_control/credit_sender.h"

namespace parashard {

void CreditSender::Remove(uint64_t call) {
  queued_.erase(call);
  asking_.erase(call);
  if (const auto allowed = allowed_.extract(call)) allowed_bytes_ -= allowed.mapped();
}

// No call waits here for the reply to another, as that may be one that waits for it in turn.
std::optional<CreditSender::Turn> CreditSender::Next() {
  constexpr size_t kMostAsking = 256;
  if (queued_.empty() || asking_.size() >= kMostAsking) return std::nullopt;
  auto next = queued_.extract(queued_.begin());
  const Turn turn{next.key(), allowance_ != 0 && (!asking_.empty() ||
                                                  allowed_bytes_ + next.mapped() > allowance_)};
  if (turn.asks_first) {
    asking_.insert(turn.call);
  } else {
    allowed_bytes_ += next.mapped();
    allowed_.insert(std::move(next));
  }
  return turn;
}

std::optional<CreditSender::Turn> CreditSender::Repeat(uint64_t call) const {
  if (queued_.contains(call)) return std::nullopt;
  return Turn{call, !allowed_.contains(call)};
}

}  // namespace parashard
