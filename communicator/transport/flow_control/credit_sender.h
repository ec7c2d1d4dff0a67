#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>

namespace parashard {

// The client's side of credit-based flow control: see CreditWindow. A call is sent at once while
// the open calls fit in the initial credit that the server advertises. Beyond that, the client
// sends a CreditRequest, and keeps the call until the server grants it. Calls keep their order.
//
// Unlike a SendWindow, this protects the server's memory, by a limit that the server sets, and it
// never blocks the caller. Not thread-safe.
class CreditSender {
 public:
  struct Transmission {
    uint64_t call;
    bool needs_grant;
  };

  // 0 stands for a server without flow control.
  void set_initial_credit(size_t bytes) { initial_credit_ = bytes; }

  // Calls must be added in the order of their numbers.
  void Add(uint64_t call, size_t cost) { queued_.emplace(call, cost); }
  void Remove(uint64_t call);
  void OnGrant(uint64_t call) { awaiting_grant_.erase(call); }

  // The next call to send, if one may go now.
  std::optional<Transmission> Next();
  // How to retransmit a call. Returns nothing if the call has not been sent yet.
  std::optional<Transmission> Repeat(uint64_t call) const;

 private:
  size_t initial_credit_ = 0;
  std::map<uint64_t, size_t> queued_;         // The costs of the calls not yet sent.
  std::map<uint64_t, size_t> within_credit_;  // The costs of those sent without a grant.
  size_t used_credit_ = 0;
  std::set<uint64_t> awaiting_grant_;
};

}  // namespace parashard
