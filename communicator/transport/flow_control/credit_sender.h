#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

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

  // Returns nothing if `call` may be sent. Otherwise its CreditRequest has overtaken an earlier
  // call's, and the server would have to hold the call outside its window until that one came. The
  // grant is then to be declined, and credit asked again for the calls returned, in their order.
  std::vector<uint64_t> OnGrant(uint64_t call);

  // The next call to send, if one may go now.
  std::optional<Transmission> Next();
  // How to retransmit a call. Returns nothing if the call has not been sent yet.
  std::optional<Transmission> Repeat(uint64_t call) const;

 private:
  size_t initial_credit_ = 0;
  std::map<uint64_t, size_t> queued_;         // The costs of the calls not yet sent.
  std::map<uint64_t, size_t> within_credit_;  // The costs of those sent without a grant.
  size_t used_credit_ = 0;
  std::map<uint64_t, bool> awaiting_grant_;  // By call: whether OnGrant has returned it.
};

}  // namespace parashard
