#include "communicator/transport/flow_control/credit_sender.h"

#include <utility>

namespace parashard {

void CreditSender::Remove(uint64_t call) {
  queued_.erase(call);
  awaiting_grant_.erase(call);
  if (const auto sent = within_credit_.extract(call)) used_credit_ -= sent.mapped();
}

// Each call is asked for again only once, or a lost grant would keep the two sides busy until it
// expires.
std::vector<uint64_t> CreditSender::OnGrant(uint64_t call) {
  const auto granted = awaiting_grant_.find(call);
  if (granted == awaiting_grant_.end()) return {};
  if (granted == awaiting_grant_.begin() || granted->second) {
    awaiting_grant_.erase(granted);
    return {};
  }
  std::vector<uint64_t> again;
  for (auto& [number, is_repeated] : awaiting_grant_) {
    if (number <= call && !std::exchange(is_repeated, true)) again.push_back(number);
  }
  return again;
}

// No call waits here for another's reply, as that other call may depend on it.
std::optional<CreditSender::Transmission> CreditSender::Next() {
  constexpr size_t kMaxAwaitingGrant = 256;
  if (queued_.empty() || awaiting_grant_.size() >= kMaxAwaitingGrant) return std::nullopt;
  auto next = queued_.extract(queued_.begin());
  const Transmission transmission{
      next.key(), initial_credit_ != 0 &&
                      (!awaiting_grant_.empty() || used_credit_ + next.mapped() > initial_credit_)};
  if (transmission.needs_grant) {
    awaiting_grant_.emplace(transmission.call, false);
  } else {
    used_credit_ += next.mapped();
    within_credit_.insert(std::move(next));
  }
  return transmission;
}

std::optional<CreditSender::Transmission> CreditSender::Repeat(uint64_t call) const {
  if (queued_.contains(call)) return std::nullopt;
  return Transmission{call, !within_credit_.contains(call)};
}

}  // namespace parashard
